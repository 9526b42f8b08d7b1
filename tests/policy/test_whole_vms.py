"""Limits count the VMs that Batch really makes, as the emulator counts them."""

import pytest

from batchwarden.policy.admission.limits import request_of
from batchwarden.policy.job import read_job
from tests.support.manifests import exits, types
from tests.support.simulation import Simulation

WITH_BACKGROUND = {"steps": [{"script": "sleep 1d", "background": True}, {"script": "true"}]}


def start(limits, task, **spec):
    sim = Simulation({"jobs": [exits(0, "1h")]}, task=task if "steps" in task else {"script": "true"} | task, **spec)
    sim.set_class(limits=limits)
    return sim


def held(sim):
    job = read_job(sim.body, "test", sim.classes)
    return request_of(job.status.attempts[0], job.spec)[1:]


@pytest.mark.parametrize("limits", [{"cpus": 8}, {"perNamespace": {"cpus": 8}}])
@pytest.mark.parametrize(
    ("task", "spec"),
    [
        ({"cpu": "1m"} | WITH_BACKGROUND, {}),
        ({"cpu": "1m", "memory": "16Mi"}, {}),
        ({"cpu": "100m", "memory": "7Gi"}, {}),
        ({"cpu": "1100m"}, {}),
        ({"cpu": 3}, {}),
        ({"cpu": "1m"}, {"machines": types("e2-medium")}),
        ({"cpu": "1m"}, {"machines": types("n2-custom-6-6144")}),
        ({"cpu": "1m"}, {"machines": [{"gpu": {"type": "nvidia-tesla-t4", "count": 2}}]}),
    ],
)
def test_an_array_of_small_tasks_holds_its_whole_vms_and_stays_within_the_limit(limits, task, spec):
    sim = start(limits, task, array={"count": 200}, **spec)
    sim.run_to("Running")
    assert held(sim) == sim.live_cpus_and_gpus()
    assert 4 < held(sim)[0] <= 8


def test_a_task_that_fits_the_limit_only_without_its_vm_is_told_so():
    status = start({"cpus": 3}, {"cpu": 3}).run_to(reason="ClassLimitTooLow")
    assert "The job needs 4" in status.message


@pytest.mark.parametrize("array", [{}, {"array": {"count": 30}}])
@pytest.mark.parametrize(
    "task", [{"cpu": "1m"} | WITH_BACKGROUND, {"cpu": "1m"}, {"cpu": 5}, {"memory": "20Gi"}, {"cpu": 40}]
)
def test_a_vm_that_batch_picked_counts_whole_towards_a_limit_that_comes_later(task, array):
    sim = start({}, task, **array)
    assert sim.run(lambda status: status.attempts).attempts[0].machine_type is None
    before_batch_said = held(sim)
    sim.run_to("Running")
    assert before_batch_said == held(sim) == sim.live_cpus_and_gpus()
