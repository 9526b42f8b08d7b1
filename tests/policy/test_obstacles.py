import pytest

from batchwarden.api.job_class import BatchJobClassSpec
from tests.support.manifests import class_spec, exits, field_cases
from tests.support.simulation import Simulation, since_start

CREATE_ERRORS = [case for case in field_cases("api-errors.json") if case["rpc"] == "CreateJob"]


def second_default(sim):
    sim.classes["other"] = BatchJobClassSpec.model_validate(class_spec())


OBSTACLES = {
    "no class": (lambda sim: sim.classes.clear(), "ClassNotFound", "default: true"),
    "not a default": (lambda sim: sim.set_class(default=False), "ClassNotFound", "default: true"),
    "for others": (lambda sim: sim.set_class(namespaces=["team-*"]), "ClassNotFound", "namespace ml"),
    "two defaults": (second_default, "ClassAmbiguous", "main, other"),
    "API disabled": (lambda sim: sim.fail("*", "PERMISSION_DENIED", "it is disabled"), "AccessDenied", "is disabled"),
    "no role": (lambda sim: sim.fail("create_job", "PERMISSION_DENIED", "no actAs"), "AccessDenied", "no actAs"),
    "bad token": (lambda sim: sim.fail("*", "UNAUTHENTICATED", "bad token"), "AccessDenied", "bad token"),
    "outage": (lambda sim: sim.fail("*"), "BatchUnavailable", "try later"),
}


@pytest.fixture(params=OBSTACLES)
def held(request):
    obstruct, reason, words = OBSTACLES[request.param]
    sim = Simulation(timeouts={"wait": "1h"})
    obstruct(sim)
    status = sim.run(seconds=600)
    assert (status.phase, status.reason, status.blocked_by.cause) == ("Pending", reason, reason)
    assert words in status.message
    assert len(sim.writes) <= 2, "trying again writes nothing"
    return sim, words


def test_the_job_goes_on_once_the_obstacle_is_mended(held):
    sim, _ = held
    sim.classes.clear()
    sim.set_class()
    sim.mend()
    status = sim.run()
    assert (status.reason, status.attempt) == ("Succeeded", 1)


def test_an_obstacle_that_stays_ends_the_job_at_its_deadline(held):
    sim, words = held
    status = sim.run()
    assert (status.reason, since_start(status.completion_time)) == ("WaitDeadlineExceeded", 3600)
    assert words in status.message


def test_a_held_job_can_be_deleted_at_once(held):
    sim, _ = held
    sim.metadata["deletionTimestamp"] = "2026-01-01T00:10:00Z"
    assert sim.run(seconds=0).phase == "Cancelled"


@pytest.mark.parametrize(
    ("spec", "namespaces", "words"),
    [
        ({"className": "main"}, ["ml-*", "other"], "does not admit namespace ml"),
        ({"className": "main"}, [], "does not admit namespace ml"),
        ({"machines": [{}, {"regions": ["asia-east1"]}]}, ["ml"], "does not offer asia-east1"),
    ],
)
def test_what_the_class_does_not_allow_fails_before_any_call(spec, namespaces, words):
    sim = Simulation(**spec)
    sim.set_class(namespaces=namespaces)
    status = sim.run()
    assert (status.reason, sim.cloud.history()) == ("NotAllowed", [])
    assert words in status.message


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda sim: sim.classes.clear(), "ClassNotFound"),
        (lambda sim: sim.set_class(project="another-project"), "ClassUnusable"),
        (lambda sim: sim.set_class(namespaces=[]), "NotAllowed"),
        (second_default, "Succeeded"),
    ],
)
def test_the_class_is_pinned_and_checked_again_at_each_attempt(change, reason):
    sim = Simulation({"jobs": [exits(50003, after="10m", attempt=1)]})
    sim.run_to("Running")
    change(sim)
    assert sim.run(seconds=60).phase == "Running"
    assert sim.run(seconds=3600).reason == reason


@pytest.mark.parametrize(("code", "reason"), [(0, "Succeeded"), (50003, "InvalidSpec")])
def test_an_unreadable_edit_lets_the_running_attempt_end_and_starts_no_other(code, reason):
    sim = Simulation({"jobs": [exits(code)]})
    sim.run_to("Running")
    sim.edit(task={"script": "echo hello", "memory": "lots"}, fieldOfTheFuture=1)
    status = sim.run()
    assert (status.reason, status.attempt) == (reason, 1)


def test_an_error_that_varies_only_in_its_ids_causes_no_writes():
    sim = Simulation()
    for error_id in ("a81f3c", "07be22", "5d90aa"):
        sim.fail("*", "INTERNAL", f"Something broke (errorId={error_id})")
        sim.run(seconds=60)
    assert len(sim.writes) == 1


def test_a_region_that_does_not_answer_gives_way_to_one_that_does():
    sim = Simulation({"regions": {"us-central1": {"unreachable": True}, "us-east4": {}}}, ("us-central1", "us-east4"))
    status = sim.run()
    assert (status.reason, [attempt.region for attempt in status.attempts]) == ("Succeeded", ["us-east4"])
    assert 1800 <= since_start(status.attempts[0].start_time) <= 1810


@pytest.mark.parametrize("code", ["PERMISSION_DENIED", "INTERNAL"])
def test_tasks_that_cannot_be_listed_do_not_wedge_a_finished_job(code):
    sim = Simulation({"jobs": [exits(1)]})
    sim.fail("list_tasks", code)
    assert "exit code 1" in sim.run(seconds=1000).message


@pytest.mark.parametrize("case", [c for c in CREATE_ERRORS if c["expect"] != "adopt"], ids=lambda case: case["id"])
def test_create_errors_from_the_field(case):
    sim = Simulation()
    sim.fail("create_job", case["grpcCode"], case["message"])
    status = sim.run(seconds=60)
    expected = {"retry": "BatchUnavailable", "report-and-retry": "AccessDenied", "fail": "Misconfigured"}
    assert status.reason == expected[case["expect"]]
    assert " ".join(case["message"].split()) in status.message
    sim.mend()
    status = sim.run()
    assert (status.phase, status.attempt) == ("Failed" if case["expect"] == "fail" else "Succeeded", 1)


def test_the_quoted_error_is_kept_only_while_the_message_quotes_it():
    sim = Simulation()
    sim.fail("*", "INTERNAL", "Something broke (errorId=a81f3c)")
    assert sim.run(seconds=0).batch_error.message == "Something broke (errorId=a81f3c)"
    sim.fail("*", "INTERNAL", "Something else broke")
    assert '"Something else broke"' in sim.run(seconds=0).message
    sim.mend()
    assert sim.run_to("Waiting").batch_error is None


@pytest.mark.parametrize(
    ("terms", "spec", "reason", "field"),
    [
        ({"namespaces": ["web"]}, {"className": "main"}, "NotAllowed", "spec.className"),
        ({"allow": {"images": []}}, {"task": {"image": "spec.machines"}}, "NotAllowed", "spec.task"),
        ({"allow": {"machineTypes": ["e2-*"]}}, {"machines": [{"types": ["n2-*"]}]}, "NotAllowed", "spec.machines"),
        ({}, {"machines": [{"regions": ["us-west9"]}]}, "NotAllowed", "spec.machines"),
        ({}, {"deletionPolicy": "Orphan"}, "NotAllowed", "spec.deletionPolicy"),
        ({}, {"array": {"count": 2, "indexes": "5"}}, "InvalidSpec", "spec.array.indexes"),
        ({}, {"timeouts": {"total": "5s"}}, "DeadlineExceeded", "spec.timeouts.total"),
        ({}, {"className": "x", "timeouts": {"wait": "1m"}}, "WaitDeadlineExceeded", "spec.timeouts.wait"),
        ({}, {}, "Succeeded", None),
    ],
)
def test_a_final_reason_names_the_field_that_it_is_about(terms, spec, reason, field):
    sim = Simulation(**spec)
    sim.set_class(**terms)
    status = sim.run()
    assert (status.reason, status.reason_field) == (reason, field)
