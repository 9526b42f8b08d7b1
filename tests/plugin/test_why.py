"""`why`, on statuses that the real policy writes."""

import re

import pytest
import yaml

from batchwarden.api.job import BatchJobSpec
from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.api.vocabulary import NOT_OBSERVED, Cause, Reason
from batchwarden.cli.terminal import say
from batchwarden.cli.why_screen import screen
from batchwarden.plugin.advice import ADVISERS, next_steps
from batchwarden.plugin.case import read_case
from batchwarden.plugin.job_view import STALE
from batchwarden.plugin.report import report_on
from tests.support.manifests import SPOT, exits, quota_event, stuck, types
from tests.support.simulation import Simulation

BLOCKING = (Cause.QUOTA_EXCEEDED, Cause.CAPACITY_EXHAUSTED, Cause.UNKNOWN)
QUOTAS = "https://console.cloud.google.com/apis/api/compute.googleapis.com/quotas?project=acme-ml"
N2 = types("n2-standard-4")
IN_USE = {"jobs": [stuck(quota_event("N2_CPUS", 64))]}
NO_QUOTA = {"regions": {"us-central1": {"quotas": {"N2_CPUS": 0}}}}
NO_STOCK = {"regions": {"us-central1": {"stockouts": [{"machineTypes": ["n2-*"], "response": "Wait"}]}}}


def failing(code):
    return {"jobs": [exits(code)]}


def report(sim, classes=None):
    return report_on(read_case(sim.body, sim.classes if classes is None else classes, "-n ml"))


def shown(sim, capsys):
    for line in screen(report(sim), sim.now()):
        say(*line)
    return capsys.readouterr().out


def budgets(answer):
    return {budget.name: (budget.allowed, budget.used, budget.left) for budget in answer.budgets}


def test_no_reason_is_left_without_advice():
    assert set(ADVISERS) == {*Reason, *BLOCKING, NOT_OBSERVED, STALE}


def has_field(schema, path):
    node = schema
    for name in path.split("."):
        if name not in node.get("properties", {}):
            return False
        found = re.search(r"#/\$defs/(\w+)", str(node["properties"][name]))
        node = schema["$defs"][found[1]] if found else {}
    return True


def test_every_reason_gets_a_step_even_from_a_bare_status_and_names_only_real_fields():
    fields = set()
    for reason in ADVISERS:
        phase = "Failed" if reason == "Cancelled" else "Pending"
        status = {"observedGeneration": 1, "phase": phase, "reason": reason}
        metadata = {"namespace": "ml", "name": "job", "generation": 1}
        steps = next_steps(read_case({"metadata": metadata, "spec": {"task": {}}, "status": status}, {}))
        assert steps, reason
        assert "None" not in " ".join(filter(None, (part for step in steps for part in step))), reason
        fields.update(re.findall(r"\bspec\.(\w+(?:\.\w+)*)", " ".join(step.text for step in steps)))
    assert len(fields) > 15
    schemas = [model.model_json_schema(by_alias=True) for model in (BatchJobSpec, BatchJobClassSpec)]
    assert [field for field in fields if not any(has_field(schema, field) for schema in schemas)] == []


@pytest.mark.parametrize(
    ("world", "spec", "reason", "expected"),
    [
        (IN_USE, {"machines": N2}, "QuotaExceeded", ["quota N2_CPUS in us-central1 (now 64)", QUOTAS]),
        (
            NO_QUOTA,
            {"machines": N2},
            "QuotaTooLow",
            ["quota N2_CPUS in us-central1 (now 0)", QUOTAS, "rerun job -n ml"],
        ),
        (IN_USE, {"machines": N2, "timeouts": {"quota": "5m"}}, "QuotaDeadlineExceeded", ["timeouts.quota (now 5m)"]),
        (IN_USE, {"machines": N2, "timeouts": {"wait": "5m"}}, "QuotaDeadlineExceeded", ["timeouts.wait (now 5m)"]),
        (NO_STOCK, {"machines": N2}, "CapacityExhausted", ["short of Standard n2-standard-4 in us-central1"]),
        (NO_STOCK, {"machines": N2, "timeouts": {"wait": "9m"}}, "CapacityDeadlineExceeded", ["wait (now 9m)"]),
        (failing(3), {}, "RetriesExhausted", ["exit code 3", "failures (now 0)", "logs job --attempt 1 -n ml"]),
        (failing(137), {}, "RetriesExhausted", ["spec.task.memory (now 2Gi)"]),
        (failing(137), {"retry": {"growMemory": {"max": "4Gi"}}}, "RetriesExhausted", ["growMemory.max (now 4Gi)"]),
        (failing(125), {}, "RetriesExhausted", ["spec.task.image"]),
        (failing(50005), {}, "RetriesExhausted", ["spec.timeouts.task (now 24h)"]),
        (failing(50003), {"retry": {"hostErrors": 1}}, "RetriesExhausted", ["hostErrors (now 1)"]),
        (
            failing(50001),
            {"machines": [SPOT], "retry": {"preemptions": 0}},
            "RetriesExhausted",
            ["preemptions (now 0)"],
        ),
        (failing(3), {"retry": {"failures": 1}}, "BackingOff", ["follows at 2026-01-01T"]),
        (failing(2), {"retry": {"exitCodes": [{"codes": [2], "treatAs": "Fatal"}]}}, "FatalExitCode", ["exit code 2"]),
        (failing(3), {"array": {"count": 4}}, "IndexesFailed", ["Index 0 and 3 more", "logs job --index 0"]),
        ({}, {"suspend": True}, "Suspended", ["kubectl batchjob resume job -n ml"]),
        ({}, {"cancel": True}, "Cancelled", ["To run it again:"]),
        ({}, {"timeouts": {"total": "5s"}}, "DeadlineExceeded", ["spec.timeouts.total (now 5s)"]),
        ({}, {"className": "x", "timeouts": {"wait": "1m"}}, "WaitDeadlineExceeded", ["spec.className", "(now 1m)"]),
        ({}, {"retry": {"failures": "many", "hostErrors": 7}}, "InvalidSpec", ["kubectl batchjob validate -"]),
    ],
)
def test_the_next_step_is_exact(world, spec, reason, expected):
    sim = Simulation(world, **spec)
    sim.run_to(phase="Failed" if re.search("Deadline|TooLow", reason) else None, reason=reason)
    said = advice(sim)
    assert [words for words in expected if words not in said] == [], said


def as_version_0_1_0_stored_it(sim):
    return sim.body | {"status": {key: value for key, value in sim.body["status"].items() if key != "reasonField"}}


@pytest.mark.parametrize(
    ("terms", "spec"),
    [
        ({"namespaces": ["web"]}, {"className": "main"}),
        ({"allow": {"hostScripts": False}}, {}),
        ({"allow": {"machineTypes": ["e2-*"]}}, {"machines": N2}),
        ({}, {"deletionPolicy": "Orphan"}),
        ({}, {"array": {"count": 2, "indexes": "5"}}),
    ],
)
def test_a_refusal_that_was_stored_without_its_field_gets_the_same_advice(terms, spec):
    sim = Simulation(**spec)
    sim.set_class(**terms)
    assert sim.run().reason_field
    stored = as_version_0_1_0_stored_it(sim)
    assert next_steps(read_case(stored, sim.classes)) == next_steps(read_case(sim.body, sim.classes))


def test_no_field_is_blamed_when_neither_the_status_nor_the_class_says_which():
    sim = Simulation(deletionPolicy="Orphan")
    sim.run()
    texts = [step.text for step in next_steps(read_case(as_version_0_1_0_stored_it(sim), {}))]
    assert texts == ["Change what the message names, in the job or in the job's BatchJobClass.", "Then run it again:"]

    sim = Simulation(IN_USE, machines=N2, timeouts={"wait": "5m", "quota": "1h"})
    sim.run_to(phase="Failed", reason="QuotaDeadlineExceeded")
    assert "timeouts.wait (now 5m)" in next_steps(read_case(as_version_0_1_0_stored_it(sim), sim.classes))[1].text

    status = {"observedGeneration": 1, "phase": "Failed", "reason": "DependencyFailed"}
    spec = {"task": {}, "dependsOn": [{"name": "healthy"}, {"name": "broken"}]}
    body = {"metadata": {"namespace": "ml", "name": "job", "generation": 1}, "spec": spec, "status": status}
    assert next_steps(read_case(body, {}))[0].text == "Mend the job that the message names, and rerun it."


def advice(sim):
    return " ".join(str(part) for step in report(sim).next_steps for _, part in step)


@pytest.mark.parametrize(
    ("terms", "spec", "last_words"),
    [
        ({}, {"className": "x"}, "spec.className can't be edited. To change it, delete the job and apply it again."),
        ({}, {"className": "x", "runId": "a"}, "takes a new spec.runId, which starts a new run and needs no rerun."),
        ({}, {"className": "x", "rerunOnChange": True}, "starts a new run by itself, and needs no rerun."),
        ({}, {"array": {"count": 2, "indexes": "5"}}, "spec.array.indexes can't be edited"),
        ({}, {"task": {"image": "a"}}, "spec.task.image can't be edited"),
        ({"allow": {"hostScripts": False}}, {}, "create this copy instead: kubectl batchjob rerun job --dry-run -n ml"),
        ({"namespaces": ["web"]}, {"className": "main"}, "spec.className can't be edited"),
        ({"allow": {"machineTypes": ["e2-*"]}}, {"machines": N2}, "Then run it again:"),
        ({}, {"machines": [{"regions": ["us-west9"]}]}, "Then run it again:"),
    ],
)
def test_an_edit_that_the_api_server_would_refuse_comes_with_the_way_to_make_it(terms, spec, last_words):
    sim = Simulation(failing(125), **spec)
    sim.set_class(**terms)
    sim.run(seconds=600)
    last = report(sim).next_steps[-1]
    assert last_words in f"{last.text} {last.command}"


@pytest.mark.parametrize(
    ("terms", "spec", "words"),
    [
        ({}, {"deletionPolicy": "Orphan"}, "spec.allowOrphan of BatchJobClass main"),
        ({"allow": {"provisioning": ["Spot"], "machineTypes": ["n2-*"]}}, {}, "BatchJobClass main gives it Spot"),
        ({"defaults": {"machines": N2}}, {}, "Its machines are the spec.defaults.machines of BatchJobClass main"),
    ],
)
def test_the_classs_setting_is_named(terms, spec, words):
    sim = Simulation(NO_QUOTA, **spec)
    sim.set_class(**terms)
    sim.run_to("Failed")
    assert words in advice(sim)


def test_a_dependencys_run_id_and_a_schedules_template_are_named():
    def steps(spec, phase, reason, **metadata):
        metadata |= {"namespace": "ml", "name": "job", "generation": 1}
        status = {"observedGeneration": 1, "phase": phase, "reason": reason}
        return str(next_steps(read_case({"metadata": metadata, "spec": {"task": {}} | spec, "status": status}, {})))

    needs = {"dependsOn": [{"name": "up", "runId": "b"}]}
    assert "See what holds up up" in steps(needs, "Pending", "WaitingForDependency")
    owners = [{"apiVersion": "batchwarden.dev/v1alpha1", "kind": "CronBatchJob", "name": "nightly", "controller": True}]
    assert "jobTemplate of CronBatchJob nightly" in steps({}, "Failed", "QuotaTooLow", ownerReferences=owners)
    assert "edit CronBatchJob nightly" in steps({}, "Pending", "ClassNotFound", ownerReferences=owners)


def test_an_array_that_ended_before_any_attempt_has_all_its_budgets(capsys):
    sim = Simulation(array={"count": 2}, cancel=True)
    sim.run()
    assert "left for each index: preemptions 5 of 5, hostErrors 3 of 3, failures 0 of 0" in shown(sim, capsys)


def test_a_quota_refused_before_any_attempt_is_in_the_classs_project():
    sim = Simulation(NO_QUOTA, surveyed=True, machines=N2)
    assert sim.run_to(reason="QuotaTooLow").job_class is None
    assert report(sim).next_steps[0].link == QUOTAS
    assert "N2_CPUS in us-central1 (now 0) for the project of" in report(sim, classes={}).next_steps[0].text


def test_budgets_and_the_deadline_include_the_defaults_of_a_class_that_cannot_be_read():
    sim = Simulation(failing(3), retry={"hostErrors": 1}, suspend=True)
    sim.set_class(defaults={"retry": {"failures": 4, "hostErrors": 9}, "timeouts": {"wait": "3h"}})
    sim.run_to(reason="Suspended")
    assert budgets(report(sim))["failures"] == (4, 0, 4)
    assert budgets(report(sim, {})) == {
        "preemptions": (None, 0, None),
        "hostErrors": (1, 0, 1),
        "failures": (None, 0, None),
    }

    sim.edit(suspend=False)
    sim.run_to(reason="BackingOff")
    assert report(sim, {}) == report(sim)
    assert budgets(report(sim)) == {"preemptions": (5, 0, 5), "hostErrors": (1, 0, 1), "failures": (4, 1, 3)}
    assert (report(sim).deadline.setting, report(sim).deadline.limit) == ("timeouts.wait", "3h")


def test_an_arrays_budget_is_left_for_each_index_and_not_taken_from_the_sum(capsys):
    sim = Simulation(failing(3), array={"count": 10}, retry={"failures": 2})
    sim.run_to(reason="BackingOff")
    assert budgets(report(sim))["failures"] == (2, 10, 1)
    sim.run()
    assert budgets(report(sim))["failures"] == (2, 30, None)
    assert "ApplicationError (exit 3): 0-9" in shown(sim, capsys)


def test_an_arrays_counts_say_what_they_count(capsys):
    sim = Simulation({"jobs": [exits(0, after="never")]}, array={"count": 20})
    status = sim.run(lambda status: status.tasks.running == 20)
    assert status.message.startswith("Attempt 1, for 20 indexes, has been running on Standard")
    assert "Running; 0 of 20 indexes succeeded\n" in shown(sim, capsys)
    for index in range(20):
        sim.cloud.finish_task(status.last_attempt.job, index, int(index in (7, 15)))
    sim.run()
    assert "2 of 20 indexes failed, chiefly ApplicationError, exit 1\n" in shown(sim, capsys)

    # The status keeps only the first kinds of failure, and the first indexes of each.
    sim.writes[-1]["tasks"] |= {"total": 900, "failed": 700}
    sim.writes[-1]["indexFailures"][0]["count"] = 600
    text = " ".join(shown(sim, capsys).split())
    assert (
        "18 succeeded, 700 failed, 182 unfinished ApplicationError (exit 1): 7,15 and 598 more Otherwise: 100" in text
    )


def test_some_indexes_are_not_called_all():
    message = Simulation(array={"count": 200, "indexes": "17,150"}).run().message
    assert message == "Every index in array.indexes (2 of 200) succeeded, in 1 attempt."


def test_a_stale_status_is_not_passed_off_as_the_truth():
    sim = Simulation(IN_USE, machines=N2)
    sim.run_to(reason="QuotaExceeded")
    sim.edit(machines=types("c2-*"))
    answer = report(sim)
    assert (answer.phase, answer.reason, answer.blocked_by, answer.deadline) == ("Unknown", STALE, None, None)
    assert "check that the operator runs" in answer.next_steps[0].text


def test_a_long_history_fits_one_screen_and_control_characters_are_spelled_out(capsys):
    sim = Simulation(failing(3), retry={"failures": 22, "backoff": {"initial": "0s"}})
    sim.run(poll=60)
    sim.writes[-1]["message"] += "\x1b]0;title\x07"
    sim.writes[-1]["attempts"][-1]["machineType"] = "\x1b[2J"
    text = shown(sim, capsys)
    assert text.count("\n") <= 23
    assert "17 earlier not shown" in text
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[2J" in text


def test_the_readme_shows_real_output(pytestconfig, capsys):
    readme = (pytestconfig.rootpath / "README.md").read_text()
    align = yaml.safe_load(re.search(r"```yaml\n(.*?)```", readme, re.DOTALL)[1])
    rules = [exits(50001, after="12m", provisioning="SPOT"), stuck(quota_event("N2_CPUS", 64), provisioning="STANDARD")]
    sim = Simulation({"jobs": rules}, name="align", surveyed=True, **align["spec"])
    sim.run_to(reason="QuotaExceeded")
    sim.run(seconds=20 * 60)
    real = shown(sim, capsys)
    assert f"$ kubectl batchjob why align -n ml\n{real}```" in readme, real


def test_advice_goes_by_fields_and_not_by_the_words_of_the_message():
    sim = Simulation(task={"image": "allowOrphan/spec.machines"})
    sim.set_class(allow={"images": ["other"]})
    sim.run()
    assert "Ask only for what BatchJobClass main allows" in advice(sim)

    failed = Simulation(failing(3), name="b")
    Simulation(name="a", beside=failed)
    sim = Simulation(beside=failed, dependsOn=[{"name": "a"}, {"name": "b"}])
    failed.run()
    sim.run()
    sim.writes[-1]["message"] = "Reworded by a later release."
    assert ("Mend b" in advice(sim), "Mend a" in advice(sim)) == (True, False)


def test_every_step_that_names_the_machines_is_marked_as_about_them():
    for reason in ADVISERS:
        status = {"observedGeneration": 1, "phase": "Pending", "reason": reason}
        metadata = {"namespace": "ml", "name": "job", "generation": 1}
        for step in next_steps(read_case({"metadata": metadata, "spec": {"task": {}}, "status": status}, {})):
            assert ("spec.machines" in step.text) == (step.about == "spec.machines"), step


def test_a_wait_that_did_not_end_the_run_is_not_shown_as_its_blocker():
    failed = Simulation(failing(3), name="first")
    sim = Simulation(beside=failed, dependsOn=[{"name": "first"}])
    failed.run_to("Running")
    sim.run_to(reason="WaitingForDependency")
    assert report(sim).blocked_by.cause == "WaitingForDependency"
    failed.run()
    assert (sim.run().reason, report(sim).blocked_by) == ("DependencyFailed", None)

    overdue = Simulation(IN_USE, machines=N2, timeouts={"quota": "5m"})
    assert (overdue.run().reason, report(overdue).blocked_by.metric) == ("QuotaDeadlineExceeded", "N2_CPUS")


def test_a_machine_that_is_not_sold_is_shown_with_its_remedy(capsys):
    sim = Simulation(machines=[{"gpu": {"type": "nvidia-h100-80gb"}}])
    sim.run()
    assert "Write provisioning: Spot or FlexStart" in " ".join(shown(sim, capsys).split())


@pytest.mark.parametrize(
    ("allow", "shape", "is_warned"),
    [
        ({"images": ["*"]}, {"gang": {"nodes": 2}}, True),
        ({"images": ["*"], "hostScripts": True}, {"gang": {"nodes": 2}}, False),
        ({"images": ["*"]}, {}, False),
    ],
)
def test_a_gang_without_ssh_keys_is_told_so_until_it_succeeds(capsys, allow, shape, is_warned):
    sim = Simulation(task={"image": "mpi"}, **shape)
    sim.set_class(allow=allow)
    sim.run_to("Running")
    assert ("allow.hostScripts" in shown(sim, capsys)) is is_warned
    assert sim.run().warning is None


def test_an_attempt_that_was_rejected_at_no_cost_says_why(capsys):
    task = {"script": "true", "cpu": 4, "memory": "16Gi"}
    sim = Simulation({"strict": True}, task=task, machines=N2, array={"count": 201})
    sim.run_to("Waiting")
    text = " ".join(shown(sim, capsys).split())
    assert "Rejected, 201 indexes" in text
    assert re.search("Attempt 1: .*task_environments.* at most 200 indexes. Attempt 2: .* all the memory of n2-", text)
