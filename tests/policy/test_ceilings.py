"""A class's `limits.maxTaskTime`, `allow.provisioning` and `allow.gpuTypes`."""

import pytest

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.policy.admission.terms import fault_in_defaults
from tests.policy.test_class_terms import in_class
from tests.support.manifests import SPOT, STANDARD, class_spec, exits, types

TWO_HOURS = {"limits": {"maxTaskTime": "2h"}}
SPOT_ONLY = {"allow": {"provisioning": ["Spot"]}}
L4_ONLY = {"allow": {"gpuTypes": ["nvidia-l4"]}}
NO_GPUS = {"allow": {"gpuTypes": []}}
LONG_DEFAULT = {"defaults": {"timeouts": {"task": "3h"}}}


def on(*machines):
    return {"machines": list(machines)}


def hours_asked_for(sim):
    return [r.request.job.task_groups[0].task_spec.max_run_duration.seconds / 3600 for r in sim.attempts_in_batch()]


@pytest.mark.parametrize(
    ("terms", "spec", "words"),
    [
        (TWO_HOURS, {"timeouts": {"task": "121m"}}, "timeouts.task: 2h1m. Its limits.maxTaskTime is 2h: write that"),
        (SPOT_ONLY, on(SPOT, STANDARD), "Write provisioning: Spot in every entry"),
        (SPOT_ONLY, on({"types": ["n2-*"]}), "Standard, which is the default"),
        (SPOT_ONLY | {"defaults": on(STANDARD)}, {}, "provisioning model Standard"),
        ({"allow": {"provisioning": ["FlexStart"]}}, {}, "Write provisioning: FlexStart"),
        ({"allow": {"provisioning": []}}, on(SPOT), "allow.provisioning is empty"),
        (L4_ONLY, on({"gpu": {"type": "nvidia-tesla-t4"}}), "nvidia-tesla-t4. Its allow.gpuTypes has: nvidia-l4."),
        (L4_ONLY, on(*types("a2-highgpu-1g")), "nvidia-tesla-a100, which comes with a2-highgpu-1g"),
        (L4_ONLY, on(*types("a2*")), "The first that fits has nvidia-tesla-a100"),
        (L4_ONLY, on(*types("n1-standard-4", gpu={})), "The first that fits has nvidia-tesla-t4"),
        (NO_GPUS, on(*types("g2-custom-4-20480")), "ask for a machine with no GPU"),
        (NO_GPUS, on(*types("g2-custom-6-24576")), "allow.gpuTypes is empty"),
        (NO_GPUS, on({"provisioning": "FlexStart"}), "allow.gpuTypes is empty"),
    ],
)
def test_what_is_over_a_ceiling_is_refused_with_what_to_write(terms, spec, words):
    sim = in_class(terms, **spec)
    status = sim.run()
    assert (status.reason, sim.cloud.history()) == ("NotAllowed", [])
    assert status.reason_field == ("spec.timeouts.task" if "timeouts" in spec else "spec.machines")
    assert words in status.message


@pytest.mark.parametrize(
    ("terms", "spec", "hours"),
    [
        (TWO_HOURS, {}, 2),
        (TWO_HOURS, {"array": {"count": 2}}, 2),
        (TWO_HOURS, {"timeouts": {"task": "120m"}}, 2),
        (TWO_HOURS | LONG_DEFAULT, {"timeouts": {"wait": "5h"}}, 2),
        (TWO_HOURS | {"defaults": {"timeouts": {"task": "1h"}}}, {}, 1),
        ({"limits": {"maxTaskTime": "7d"}}, {}, 24),
    ],
)
def test_a_default_is_lowered_to_the_most_task_time_and_never_raised(terms, spec, hours):
    sim = in_class(terms, **spec)
    assert sim.run(poll=600).reason == "Succeeded"
    assert set(hours_asked_for(sim)) == {hours}


def test_a_task_that_reaches_the_ceiling_is_not_told_to_raise_its_timeout():
    status = in_class(TWO_HOURS, {"jobs": [exits(0, "never")]}).run(poll=3600)
    assert "limits.maxTaskTime allows a try at most 2h. Split the work" in status.message


@pytest.mark.parametrize(
    ("terms", "edit"),
    [(TWO_HOURS, {"timeouts": {"task": "9h"}}), (SPOT_ONLY, on(STANDARD)), (L4_ONLY, on(*types("a2-*")))],
)
def test_an_edit_over_a_ceiling_gets_no_further_attempt(terms, edit):
    sim = in_class(terms, {"jobs": [exits(1, "5m")]}, retry={"failures": 1})
    sim.run_to("Running")
    sim.edit(**edit)
    assert (sim.run(poll=300).reason, len(sim.attempts_in_batch())) == ("NotAllowed", 1)


def test_an_attempt_that_was_recorded_before_its_gpu_was_barred_is_not_created():
    sim = in_class({}, **on(*types("a2-*", "g2-*")))
    sim.fail("create_job")
    assert sim.run(lambda status: status.attempts).attempts[0].candidate.gpu_type == "nvidia-tesla-a100"
    sim.set_class(**L4_ONLY)
    sim.mend()
    assert sim.run().reason == "Succeeded"
    asked_for = [i for record in sim.cloud.history() for i in record.request.job.allocation_policy.instances]
    assert [instance.policy.machine_type for instance in asked_for] == ["g2-standard-4"]


def test_a_spot_only_class_gives_spot_by_default_and_no_job_leaves_it():
    status = in_class(SPOT_ONLY, {"jobs": [exits(50001)]}, retry={"preemptions": 1}).run(poll=60)
    assert (status.reason, [a.provisioning for a in status.attempts]) == ("RetriesExhausted", ["Spot", "Spot"])
    assert "The class allows only Spot." in status.message


@pytest.mark.parametrize("choice", [{"gpu": {}}, {"provisioning": "FlexStart"}, {"types": ["a2-*", "g2-*"]}])
def test_a_job_that_names_no_gpu_gets_an_allowed_one_however_far_its_memory_grows(choice):
    growth = {"growMemory": {"percent": 400, "max": "1Ti"}}
    attempts = in_class(L4_ONLY, {"jobs": [exits(137)]}, retry=growth, **on(choice)).run(poll=600).attempts
    assert len(attempts) > 1
    assert {attempt.candidate.gpu_type for attempt in attempts} == {"nvidia-l4"}


def test_a_type_that_no_catalogue_knows_might_have_any_gpu():
    sim = in_class(L4_ONLY, **on(*types("a9-highgpu-4g")))
    assert "since the class limits GPUs" in sim.run_to("Pending", "MachineUnverified").message
    assert sim.cloud.history() == []


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        (TWO_HOURS | LONG_DEFAULT, "spec.defaults.timeouts.task is 3h, and spec.limits.maxTaskTime is 2h"),
        (SPOT_ONLY | {"defaults": on(SPOT, {})}, "Add it to spec.allow.provisioning"),
        (L4_ONLY | {"defaults": on(*types("a2-highgpu-1g"))}, "Add it to spec.allow.gpuTypes"),
        (TWO_HOURS | SPOT_ONLY | {"defaults": {"timeouts": {"wait": "9h"}}}, None),
    ],
)
def test_a_class_whose_own_defaults_are_over_a_ceiling_is_at_fault(terms, words):
    fault = fault_in_defaults(BatchJobClassSpec.model_validate(class_spec(**terms)))
    assert words in fault if words else fault is None
