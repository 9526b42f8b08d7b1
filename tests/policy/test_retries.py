from itertools import pairwise

import pytest

from tests.support.manifests import SPOT, STANDARD, exits
from tests.support.simulation import Simulation


def provisioning(status):
    return [attempt.provisioning for attempt in status.attempts]


def used(status):
    return tuple(status.budgets_used.model_dump().values())


def test_a_job_that_succeeds_first_time_takes_four_status_writes():
    sim = Simulation()
    status = sim.run()
    assert [write["reason"] for write in sim.writes] == ["Submitting", "WaitingForMachines", "Running", "Succeeded"]
    assert (status.progress, status.succeeded_indexes, status.machine) == ("1/1", "0", "e2-highcpu-2/Standard")


@pytest.mark.parametrize(
    ("code", "cause", "attempts", "budgets"),
    [
        (50001, "Preempted", 6, (6, 0, 0)),
        (50002, "Unresponsive", 4, (0, 4, 0)),
        (50003, "HostError", 4, (0, 4, 0)),
        (50004, "Unresponsive", 4, (0, 4, 0)),
        (50006, "HostError", 4, (0, 4, 0)),
        (50005, "Timeout", 1, (0, 0, 1)),
        (50000, "Unknown", 1, (0, 0, 1)),
        (137, "OutOfMemory", 1, (0, 0, 1)),
        (125, "ContainerStart", 1, (0, 0, 1)),
        (1, "ApplicationError", 1, (0, 0, 1)),
    ],
)
def test_each_cause_spends_its_own_default_budget(code, cause, attempts, budgets):
    status = Simulation({"jobs": [exits(code)]}, machines=[SPOT]).run()
    assert (status.phase, status.reason, status.failed_indexes) == ("Failed", "RetriesExhausted", "0")
    assert [(attempt.cause, attempt.exit_code) for attempt in status.attempts] == [(cause, code)] * attempts
    assert used(status) == budgets
    assert f"exit code {code}" in status.message


def test_budgets_are_independent():
    rules = [exits(code, attempt=n) for n, code in enumerate([50001, 50003, 1], start=1)]
    retry = {"preemptions": 1, "hostErrors": 1, "failures": 1}
    status = Simulation({"jobs": rules}, machines=[SPOT], retry=retry).run()
    assert (status.reason, status.attempt, used(status)) == ("Succeeded", 4, (1, 1, 1))


@pytest.mark.parametrize("budget", [0, 2])
@pytest.mark.parametrize("before_start", [False, True])
def test_spot_falls_back_to_standard_once_its_budget_is_spent(budget, before_start):
    rule = {"match": {"provisioning": "SPOT"}, "outcomes": [{"exitCode": 50001, "beforeStart": before_start}]}
    status = Simulation({"jobs": [rule]}, machines=[SPOT, STANDARD], retry={"preemptions": budget}).run()
    assert provisioning(status) == ["Spot"] * (budget + 1) + ["Standard"]
    assert (status.reason, used(status)) == ("Succeeded", (budget + 1, 0, 0))


def test_a_retry_after_the_fallback_does_not_return_to_spot():
    world = {"jobs": [exits(50001, provisioning="SPOT"), exits(50003, attempt=2)]}
    status = Simulation(world, machines=[SPOT, STANDARD], retry={"preemptions": 0}).run()
    assert provisioning(status) == ["Spot", "Standard", "Standard"]


@pytest.mark.parametrize(
    ("rules", "reason", "budgets"),
    [
        ([{"codes": [7], "treatAs": "Fatal"}], "FatalExitCode", (0, 0, 0)),
        ([{"codes": [7], "treatAs": "HostError"}, {"codes": [7], "treatAs": "Fatal"}], "RetriesExhausted", (0, 4, 0)),
        ([{"codes": [8], "treatAs": "Fatal"}], "RetriesExhausted", (0, 0, 2)),
        ([{"codes": [7], "treatAs": "OutOfMemory"}], "RetriesExhausted", (0, 0, 2)),
        # On Standard there is no fallback left, so the budget must end it.
        ([{"codes": [7], "treatAs": "Preempted"}], "RetriesExhausted", (6, 0, 0)),
    ],
)
def test_the_first_matching_exit_code_rule_decides(rules, reason, budgets):
    status = Simulation({"jobs": [exits(7)]}, retry={"failures": 1, "exitCodes": rules}).run()
    assert (status.reason, used(status)) == (reason, budgets)


@pytest.mark.parametrize(
    ("code", "task", "spec", "is_said"),
    [
        (32, {}, {}, True),
        (32, {}, {"array": {"count": 2}}, True),
        (32, {}, {"gang": {"nodes": 2}}, True),
        (1, {}, {}, False),
        (32, {"image": "debian"}, {}, False),
        (32, {"volumes": []}, {}, False),
    ],
)
def test_the_exit_code_of_a_failed_bind_is_explained(code, task, spec, is_said):
    task = {"script": "true", "volumes": [{"gcs": {"bucket": "acme"}, "mountPath": "/in"}]} | task
    status = Simulation({"jobs": [exits(code)]}, task=task, **spec).run()
    assert (status.phase, "a volume may not have been bound" in status.message) == ("Failed", is_said)


def test_backoff_doubles_up_to_its_maximum():
    retry = {"failures": 6, "backoff": {"initial": "1m", "max": "10m"}}
    status = Simulation({"jobs": [exits(1)]}, retry=retry).run()
    pauses = [(later.start_time - earlier.end_time).total_seconds() for earlier, later in pairwise(status.attempts)]
    bounds = [(60, 75), (120, 150), (240, 300), (480, 600), (480, 600), (480, 600)]
    assert all(low <= pause <= high for pause, (low, high) in zip(pauses, bounds, strict=True)), pauses
    assert len(set(pauses[3:])) == 3, "the longest pauses have jitter too"


def test_batch_enforces_the_task_timeout():
    status = Simulation({"jobs": [exits(0, after="never")]}, timeouts={"task": "1h"}).run()
    assert (status.reason, status.attempts[0].cause) == ("RetriesExhausted", "Timeout")
    assert "timeouts.task" in status.message


def test_edits_in_flight_apply_to_the_next_attempt():
    sim = Simulation({"jobs": [exits(137, attempt=1)]})
    sim.run_to("Running")
    sim.edit(retry={"failures": 1}, task={"script": "echo hello", "memory": "8Gi"})
    status = sim.run()
    assert (status.reason, [attempt.memory for attempt in status.attempts]) == ("Succeeded", ["2Gi", "8Gi"])


def test_edits_never_restart_a_finished_run():
    sim = Simulation({"jobs": [exits(1)]})
    sim.run()
    sim.edit(retry={"failures": 5})
    status = sim.run()
    assert (status.phase, status.observed_generation, len(sim.attempts_in_batch())) == ("Failed", 2, 1)


def test_only_the_newest_twenty_attempts_are_kept():
    status = Simulation({"jobs": [exits(1)]}, retry={"failures": 24, "backoff": {"max": "1s"}}).run()
    assert [attempt.number for attempt in status.attempts] == list(range(6, 26))
