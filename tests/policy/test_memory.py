"""Growing memory and exact fits, whether or not Batch holds a task to the memory that it asked for."""

import random
from itertools import pairwise

import pytest

from batchwarden.api.units import parse_memory_mib
from batchwarden.emulator.compute.machines import find_machine
from tests.support.arrays import successes
from tests.support.conventions import indexes_of
from tests.support.manifests import exits, types
from tests.support.simulation import Simulation

SHARED = {"memoryIsShared": True}
SILENT = {"outOfMemoryExitCode": 50002}
NO_EXACT_FIT = {"refusesExactFit": True}
WORLDS = {"lenient": {}, "shared": SHARED, "strict": {"strict": True}}
in_each_world = pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
GROW = {"growMemory": {"max": "256Gi"}}


def needing(needs, world, cpu=2, memory="8Gi", retry=GROW, **spec):
    task = {"script": "true", "cpu": cpu, "memory": memory}
    return Simulation(world | {"jobs": [{"needsMemory": needs}]}, task=task, retry=retry, **spec)


def run(sim):
    return sim.run(poll=120)


def machines_used(status):
    return [attempt.machine_type for attempt in status.attempts if attempt.uid]


def memory_of_tries(sim, index=0):
    """For each Batch job with this index: the task's memoryMib, and its share of the VM."""
    for record in sim.attempts_in_batch():
        if index in (indexes_of(record) or [index]):
            (group,), (instance,) = record.request.job.task_groups, record.request.job.allocation_policy.instances
            vm_mib = find_machine(instance.policy.machine_type).memory_mib
            yield group.task_spec.compute_resource.memory_mib, vm_mib // (group.task_count_per_node or 1)


def always_grew(tries):
    return all(
        asked < next_asked and share < next_share for (asked, share), (next_asked, next_share) in pairwise(tries)
    )


@in_each_world
@pytest.mark.parametrize("shape", [{}, {"gang": {"nodes": 2}}, {"array": {"count": 1}}], ids=str)
def test_a_task_that_needs_four_times_its_machine_gets_it_at_no_cost_to_a_budget(world, shape):
    sim = needing("128Gi", world, cpu=8, memory="12Gi", machines=types("n2-*"), **shape)
    status = run(sim)
    assert machines_used(status) == ["n2-standard-8", "n2-highmem-8", "n2-highmem-16"]
    assert (status.reason, any(dict(status.budgets_used).values())) == ("Succeeded", False)
    assert always_grew(memory_of_tries(sim))


@in_each_world
def test_an_array_on_one_type_grows_by_putting_fewer_tasks_on_a_vm(world):
    sim = needing("20Gi", world, machines=types("n2-standard-8"), array={"count": 4})
    assert run(sim).reason == "Succeeded"
    packing = [record.request.job.task_groups[0].task_count_per_node for record in sim.attempts_in_batch()]
    assert (packing[0], packing[-1], successes(sim.cloud)) == (4, 1, {0, 1, 2, 3})


def where_siblings_stop(needs, indexes, count, **world):
    rule = {"match": {"env": {"TASK_INDEX": indexes}}, "needsMemory": needs}
    task = {"script": "true", "cpu": 2, "memory": "8Gi"}
    world |= {"failedTaskStopsSiblings": True, "jobs": [rule]}
    return Simulation(world, task=task, retry=GROW, machines=types("n2-*"), array={"count": count})


def test_indexes_that_are_cut_short_grow_with_those_that_keep_lacking_memory():
    sim = where_siblings_stop("30Gi", "*", 40)
    status = run(sim)
    assert (status.reason, successes(sim.cloud)) == ("Succeeded", set(range(40)))
    of_the_rest = [attempt.memory for attempt in status.attempts if attempt.array.count > 30]
    assert (of_the_rest, status.last_number) == (["8Gi"] * 3 + ["16Gi"] * 3 + ["32Gi"], 15)


@pytest.mark.parametrize(("large", "others_have"), [("[12]", 8192), ("[123]", 16384)])
def test_a_few_large_indexes_do_not_take_the_others_to_their_size(large, others_have):
    sim = where_siblings_stop("60Gi", large, 8)
    assert run(sim).reason == "Succeeded"
    assert max(asked for asked, _ in memory_of_tries(sim, 7)) == others_have


def test_indexes_that_were_only_cut_short_do_not_fail_for_want_of_a_larger_machine():
    stockout = {"machineTypes": ["n2-highmem-*", "n2-highcpu-*", "n2-standard-[!2]*"]}
    sim = where_siblings_stop("12Gi", "[123]", 8, regions={"us-central1": {"stockouts": [stockout]}})
    sim.edit(timeouts={"wait": "1h"})
    status = run(sim)
    assert (status.reason, status.succeeded_indexes) == ("CapacityDeadlineExceeded", "0,4-7")


@pytest.mark.parametrize("world", [{}, SHARED, SHARED | NO_EXACT_FIT], ids=str)
def test_on_one_type_the_first_try_has_the_whole_machine_and_none_follows(world):
    fits, too_large = (run(needing(needs, world, machines=types("n2-standard-8"))) for needs in ("30Gi", "40Gi"))
    assert machines_used(fits) == machines_used(too_large) == ["n2-standard-8"]
    assert (fits.reason, too_large.reason) == ("Succeeded", "RetriesExhausted")
    assert "can't grow beyond 32Gi: no larger machine is allowed by spec.machines" in too_large.message


def test_a_silent_vm_is_a_host_error_once_memory_cannot_grow():
    sim = Simulation({"jobs": [exits(50002, attempt=1)]}, machines=types("n2-standard-8"), retry=GROW)
    status = run(sim)
    assert (status.reason, status.budgets_used.host_errors) == ("Succeeded", 1)
    assert "can't grow beyond 32Gi" in status.attempts[0].message


@pytest.mark.parametrize(
    ("machines", "growth", "sizes", "why"),
    [
        (types("n2-*"), {"max": "20Gi"}, ["8Gi", "16Gi", "20Gi"], "retry.growMemory.max is 20Gi"),
        (types("n2-*"), {"max": "64Gi", "percent": 10}, ["8Gi", "16Gi", "32Gi", "64Gi"], "max is 64Gi"),
        (types("n2-*"), {"max": "64Gi", "percent": 300}, ["8Gi", "32Gi", "64Gi"], "max is 64Gi"),
        (types("n2-standard-2", "n2-standard-8"), {"max": "1Ti"}, ["8Gi", "32Gi"], "no larger machine"),
        ([{}], {"max": "4Gi"}, ["8Gi"], "max is 4Gi"),
    ],
)
def test_growth_ends_at_its_maximum_or_the_largest_declared_type(machines, growth, sizes, why):
    status = run(needing("2Ti", {}, machines=machines, retry={"growMemory": growth}))
    assert [attempt.memory for attempt in status.attempts] == sizes
    assert (status.reason, status.budgets_used.failures) == ("RetriesExhausted", 1)
    assert why in status.message


def test_growth_stays_within_the_limits_of_the_class():
    sim = needing("2Ti", SHARED | NO_EXACT_FIT, machines=types("n2-*"))
    sim.set_class(limits={"cpus": 4})
    status = run(sim)
    assert machines_used(status) == ["n2-standard-2", "n2-highmem-2", "n2-highmem-4"]
    assert status.reason == "RetriesExhausted"


@pytest.mark.parametrize(
    ("code", "retry", "grown", "host_errors"),
    [
        (50002, GROW | {"hostErrors": 0}, "16Gi", 0),
        (50002, {}, None, 1),
        (50003, GROW, None, 1),
        (50004, GROW, None, 1),
        (3, GROW | {"exitCodes": [{"codes": [3], "treatAs": "OutOfMemory"}]}, "16Gi", 0),
    ],
)
def test_which_exit_codes_grow_memory(code, retry, grown, host_errors):
    status = run(Simulation({"jobs": [exits(code, attempt=1)]}, machines=types("n2-standard-*"), retry=retry))
    assert (status.reason, status.grown_memory, status.budgets_used.host_errors) == ("Succeeded", grown, host_errors)


@pytest.mark.parametrize("code", [137, 50002])
@pytest.mark.parametrize("shape", [{}, {"gang": {"nodes": 2}}, {"array": {"count": 2}}], ids=str)
def test_a_task_that_never_started_does_not_grow(code, shape):
    rule = {"match": {"id": "*-1", "taskIndexes": [0]}, "outcomes": [{"exitCode": code, "beforeStart": True}]}
    task = {"script": "true", "cpu": 2}
    sim = Simulation({"jobs": [rule]}, task=task, machines=types("n2-*"), retry=GROW | {"failures": 1}, **shape)
    status = run(sim)
    assert [attempt.charged_to for attempt in status.attempts] == ["failures" if code == 137 else "hostErrors", None]
    assert len(set(memory_of_tries(sim))) == 1


@pytest.mark.parametrize("machine", ["n2-*", "n2-standard-8"])
@pytest.mark.parametrize("shape", [{}, {"gang": {"nodes": 2}}, {"array": {"count": 2}}], ids=str)
def test_an_exact_fit_that_is_refused_asks_for_a_little_less_of_the_same_machine(machine, shape):
    sim = needing("30Gi", NO_EXACT_FIT, cpu=8, memory="32Gi", retry={}, machines=types(machine), **shape)
    sim.set_class(limits={"cpus": 16})
    status = run(sim)
    assert [(a.state, a.memory) for a in status.attempts] == [("Rejected", "32Gi"), ("Succeeded", "32512Mi")]
    assert machines_used(status) == ["n2-standard-8"]
    assert (any(dict(status.budgets_used).values()), status.refusals) == (False, [])


def test_an_exact_fit_that_is_accepted_has_all_that_it_asked_for():
    status = run(needing("32Gi", {}, cpu=8, memory="32Gi", retry={}, machines=types("n2-*")))
    assert [(a.state, a.machine_type, a.memory) for a in status.attempts] == [("Succeeded", "n2-standard-8", "32Gi")]


def test_a_machine_that_is_refused_with_less_memory_too_is_dropped():
    sim = needing("1Gi", {}, cpu=8, memory="32Gi", retry={}, machines=types("n2-standard-8"))
    sim.fail("create_job", "INVALID_ARGUMENT", 'machine_type "n2-standard-8" cannot satisfy compute_resource')
    status = run(sim)
    assert (status.reason, [attempt.memory for attempt in status.attempts]) == ("Misconfigured", ["32Gi", "32512Mi"])


@pytest.mark.parametrize(("is_from_0_1_0", "reason", "jobs"), [(True, "RetriesExhausted", 1), (False, "Succeeded", 2)])
def test_a_rebuild_does_not_revive_a_run_that_ended_when_a_silent_vm_spent_a_budget(is_from_0_1_0, reason, jobs):
    def as_0_1_0_wrote_it(method, request, done):
        if is_from_0_1_0 and method == "create_job":
            request.job.labels.pop("batchwarden-remedies", None)

    sim = needing("12Gi", SILENT, machines=types("n2-*"), retry=GROW | {"hostErrors": 0}, runId="a")
    sim.client.trouble = as_0_1_0_wrote_it
    sim.run_to("Waiting")
    sim.sleep(3600)
    sim.rebuild()
    assert (run(sim).reason, len(sim.attempts_in_batch())) == (reason, jobs)


@pytest.mark.parametrize("seed", range(24))
def test_every_try_has_more_memory_than_the_last_until_there_is_enough(seed):
    rng = random.Random(seed)
    world = (SHARED if seed & 1 else {}) | (SILENT if seed & 2 else {}) | (NO_EXACT_FIT if seed & 4 else {})
    shape = rng.choice([{}, {"gang": {"nodes": 2}}, {"array": {"count": 3}}])
    needs = f"{rng.randint(9, 120)}Gi"
    sim = needing(
        needs,
        world,
        cpu=rng.choice([1, 2, 8]),
        memory=rng.choice(["2Gi", "5Gi", "8Gi"]),
        machines=rng.choice([[{}], types("n2-*"), types("e2-*", "c3-*"), types("n2-standard-8", "n2-highmem-16")]),
        retry={"growMemory": {"max": "128Gi", "percent": rng.choice([25, 100, 200])}},
        runId="a",
        **shape,
    )
    sim.run(seconds=rng.uniform(0, 900), poll=120)
    if rng.random() < 0.5:
        sim.rebuild()
    status = run(sim)
    assert (status.reason, any(dict(status.budgets_used).values())) == ("Succeeded", False)
    for index in range(status.tasks.total):
        tries = list(memory_of_tries(sim, index))
        assert always_grew(tries)
        assert all(asked <= 128 * 1024 for asked, _ in tries)
        assert all(asked < parse_memory_mib(needs) for asked, _ in tries[:-1])
