"""A class's `allow`, `defaults` and `hold`."""

import pytest

from tests.support.manifests import SPOT, exits, types
from tests.support.simulation import Simulation

SECRET = "projects/acme/secrets/token"
IMAGE = "us-docker.pkg.dev/acme/tools/bwa:1"


def in_class(terms, world=None, **spec):
    sim = Simulation(world, **spec)
    sim.set_class(**terms)
    return sim


def task(**fields):
    return {"task": {"image": IMAGE} | fields}


def mounts(**source):
    return task(volumes=[source | {"mountPath": "/in"}])


def secret(name):
    return [{"name": "TOKEN", "secretManager": f"{name}/versions/3"}]


def policies(sim):
    return [record.request.job.allocation_policy.instances[0].policy for record in sim.cloud.history()]


@pytest.mark.parametrize(
    ("allow", "allowed", "refused", "named"),
    [
        ({"images": ["us-docker.pkg.dev/acme/*"]}, task(), task(image="docker.io/miner"), "docker.io/miner"),
        ({"images": [IMAGE]}, task(steps=[{"script": "x"}]), task(steps=[{"image": "miner"}]), "image miner"),
        ({"buckets": ["acme-*"]}, mounts(gcs={"bucket": "acme-raw"}), mounts(gcs={"bucket": "payroll"}), "payroll"),
        ({"buckets": []}, task(), mounts(gcs={"bucket": "acme-raw"}), "allow.buckets is empty"),
        (
            {"nfsServers": ["10.0.0.2"]},
            mounts(nfs={"server": "10.0.0.2", "path": "/a"}),
            mounts(nfs={"server": "10.0.0.20", "path": "/a"}),
            "10.0.0.20",
        ),
        ({"secrets": [SECRET]}, task(env=secret(SECRET)), task(steps=[{"env": secret(SECRET + "2")}]), "token2"),
        ({"hostScripts": False}, task(script="x"), {"task": {"script": "x"}}, "on the VM itself"),
        ({"hostScripts": False}, task(), task(steps=[{"script": "x", "onVM": True}]), "on the VM itself"),
        ({"images": [IMAGE]}, task(script="x"), {"task": {"script": "x"}}, "allow.hostScripts set to true"),
        ({"images": [IMAGE]}, task(), task(steps=[{}, {"script": "x", "onVM": True}]), "since it sets allow.images"),
        ({"images": ["*"]}, task(), {"task": {"steps": [{"image": IMAGE}, {"script": "x"}]}}, "on the VM itself"),
        ({"images": [], "hostScripts": True}, {"task": {"script": "x"}}, task(), "allow.images is empty"),
        ({"machineTypes": ["n2-*"]}, {"machines": types("*")}, {"machines": types("n2-*", "c3-standard-4")}, "c3-"),
        ({"machineTypes": ["n2-*"]}, {}, {"machines": types("c3-*")}, "allow.machineTypes has: n2-*"),
        ({"machineTypes": ["n2-*"]}, {}, {"machines": [{"gpu": {}}]}, "allows no machine that fits"),
        ({"reservations": ["ours"]}, {}, {"machines": types("n2-standard-4", reservation="theirs")}, "theirs"),
        ({}, {"deletionPolicy": "Finish"}, {"deletionPolicy": "Orphan"}, "allowOrphan"),
    ],
)
def test_what_a_class_does_not_allow_is_refused_by_name(allow, allowed, refused, named):
    assert in_class({"allow": allow}, **allowed).run(poll=600).reason == "Succeeded"
    sim = in_class({"allow": allow}, **refused)
    status = sim.run()
    assert (status.reason, sim.cloud.history()) == ("NotAllowed", [])
    assert named in status.message


def test_a_job_that_names_nothing_gets_an_allowed_type_and_no_reservation():
    sim = in_class({"allow": {"machineTypes": ["c3-*"], "reservations": []}})
    sim.run()
    assert [(p.machine_type, p.reservation) for p in policies(sim)] == [("c3-highcpu-4", "NO_RESERVATION")]


def test_memory_grows_only_as_far_as_the_allowed_types_go():
    terms = {"allow": {"machineTypes": ["n2-standard-2", "n2-standard-4"]}}
    sim = in_class(terms, {"jobs": [exits(137)]}, retry={"growMemory": {"percent": 400, "max": "1Ti"}})
    assert [attempt.memory for attempt in sim.run().attempts] == ["8Gi", "16Gi"]


@pytest.mark.parametrize("allow", [{"hostScripts": False}, {"images": [IMAGE]}, {"images": []}])
def test_the_class_is_checked_again_at_each_attempt_but_disturbs_none_that_runs(allow):
    sim = in_class({}, {"jobs": [exits(1, "10m")]}, retry={"failures": 1})
    sim.run_to("Running")
    sim.set_class(allow=allow)
    status = sim.run()
    assert (status.reason, [attempt.cause for attempt in status.attempts]) == ("NotAllowed", ["ApplicationError"])


def test_defaults_fill_in_field_by_field_and_the_job_wins():
    defaults = {"machines": [SPOT], "retry": {"failures": 2, "backoff": {"max": "1s"}}, "timeouts": {"task": "1h"}}
    sim = in_class(
        {"defaults": defaults}, {"jobs": [exits(1)]}, retry={"backoff": {"initial": "1h"}}, timeouts={"task": "2h"}
    )
    status = sim.run()
    assert [attempt.provisioning for attempt in status.attempts] == ["Spot"] * 3
    assert sim.cloud.history()[0].request.job.task_groups[0].task_spec.max_run_duration.seconds == 7200
    assert sim.elapsed < 600


def test_defaults_outlast_their_class():
    sim = in_class({"defaults": {"retry": {"failures": 1}}}, {"jobs": [exits(1, attempt=1)]})
    sim.run_to("Running")
    kept = sim.classes.pop("main")
    sim.run_to("Pending", "ClassNotFound")
    sim.classes["main"] = kept
    assert sim.run().reason == "Succeeded"


def test_defaults_that_clash_with_the_job_are_said_to():
    terms = {"defaults": {"machines": types("c2-standard-4", reservation="ours")}}
    status = in_class(terms, gang={"nodes": 2, "compact": True}).run()
    assert status.reason == "InvalidSpec"
    assert "Its class's defaults count" in status.message


def test_a_hold_lets_a_running_attempt_end_and_keeps_the_next_without_a_deadline():
    sim = in_class({}, {"jobs": [exits(1, attempt=1)]}, retry={"failures": 1}, timeouts={"wait": "1h"})
    sim.run_to("Running")
    sim.set_class(hold=True)
    status = sim.run(seconds=7200, poll=300)
    assert (status.reason, status.deadline, status.attempt) == ("ClassOnHold", None, 1)
    sim.set_class()
    assert sim.run().reason == "Succeeded"


def test_priority_is_capped():
    sim = in_class({"limits": {"maxPriority": 50}}, priority=90)
    sim.run()
    assert sim.cloud.history()[0].request.job.priority == 50
