"""A Batch job holds its share of the limits until it ends, whatever becomes of its object."""

from collections import Counter
from copy import deepcopy

import pytest

from batchwarden.controller import fair_queue
from batchwarden.controller.strays import Strays
from batchwarden.policy.admission import limits
from tests.simulation.limits import NOBODY_STARVES, WITHIN_LIMITS, Seed, Tenants, play
from tests.simulation.weather import Fate
from tests.support.manifests import exits, types

BIG, NEXT = ("ads", "big"), ("ads", "next")
EIGHT_CPUS = {"machines": types("n2-standard-8")}
KEEP_IT_FROM_BEING_ADOPTED = [("get_job", "us-central1/big", Fate.FAILS)] * 6
WAITED_ITS_TURN = {}, ["ClassLimitReached", "Succeeded"]


@pytest.mark.parametrize("seed", range(4))
def test_live_vms_stay_within_the_limits_and_nobody_starves(seed):
    assert play(seed).broken == {}


def start_a_gang(sim, limits=None):
    """It has 72 of 80 vCPUs."""
    sim.set_class("other", limits={})
    sim.set_class(limits=limits or {"cpus": 80})
    sim.apply(BIG, gang={"nodes": 9}, rerunOnChange=True, **EIGHT_CPUS)
    assert sim.run(600, lambda: sim.status(BIG)["phase"] == "Running")


def edit_it_down(sim):
    sim.apply(BIG, gang={"nodes": 2})


def make_it_one_task(sim):
    sim.apply(BIG, gang=None, machines=types("n2-standard-2"))


def move_it_to_another_class(sim):
    sim.apply(BIG, className="other")


def suspend_it(sim):
    sim.apply(BIG, suspend=True)


def delete_it(sim):
    sim.delete(BIG)


def orphan_it(sim):
    sim.apply(BIG, deletionPolicy="Orphan")
    sim.delete(BIG)


def delete_it_without_its_finalizer(sim):
    sim.delete(BIG, keeps_finalizer=False)


def spoil_its_status(sim):
    sim.weather.traps += KEEP_IT_FROM_BEING_ADOPTED
    sim.replace_status(BIG, sim.status(BIG) | {"run": "nonsense"})


def erase_its_status(sim):
    sim.weather.traps += KEEP_IT_FROM_BEING_ADOPTED
    sim.replace_status(BIG, {})


def upgrade_and_edit_it_down(sim):
    status = deepcopy(sim.status(BIG))
    del status["attempts"][0]["nodes"]
    sim.replace_status(BIG, status)
    edit_it_down(sim)


def lose_the_cluster(sim):
    sim.rebuild()


def play_change(change, *, while_down=False, limits=None):
    """Another gang wants the room, and Batch is slow to stop the first. Returns what broke, and the second's phases."""
    with Tenants(exits(0, "10m", id="big*"), exits(0, "1m")) as sim:
        start_a_gang(sim, limits)
        sim.cloud.hold_cancels()
        if while_down:
            sim.crash(sim.leader)
        change(sim)
        sim.apply(NEXT, gang={"nodes": 8}, **EIGHT_CPUS)
        sim.run(240)
        reasons = [sim.status(NEXT)["reason"]]
        sim.cloud.release_cancels()
        sim.run(1800, lambda: not sim.is_unfinished(NEXT))
        return sim.promises.broken, [*reasons, sim.status(NEXT)["reason"]]


@pytest.mark.parametrize(
    "change", [make_it_one_task, move_it_to_another_class, suspend_it, delete_it, lose_the_cluster]
)
def test_a_batch_job_holds_its_share_until_it_ends(change):
    assert play_change(change) == WAITED_ITS_TURN


@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        edit_it_down,
        upgrade_and_edit_it_down,
        orphan_it,
        delete_it_without_its_finalizer,
        spoil_its_status,
        erase_its_status,
    ],
)
def test_it_does_so_whether_or_not_the_operator_saw_the_change(change, while_down):
    assert play_change(change, while_down=while_down) == WAITED_ITS_TURN


def test_a_batch_job_with_no_object_counts_towards_its_namespace():
    assert play_change(lose_the_cluster, limits={"perNamespace": {"cpus": 80}}) == WAITED_ITS_TURN


def test_a_batch_job_that_is_adopted_counts_once_and_costs_no_more_calls():
    calls = Counter()
    with Tenants(exits(0, "1h"), show=lambda line: calls.update([line.split(None, 2)[2]])) as sim:
        start_a_gang(sim)
        sim.rebuild()
        sim.apply(("bio", "first"), gang={"nodes": 2}, **EIGHT_CPUS)
        sim.run(30)
        assert sim.status(("bio", "first"))["reason"] == "ClassLimitReached"
        sim.delete(("bio", "first"))
        sim.apply(BIG)
        sim.apply(NEXT, **EIGHT_CPUS)
        assert sim.run(300, lambda: sim.status(NEXT)["phase"] == "Running")
        calls.clear()
        sim.run(300)
        assert {call for call in calls if call.startswith("batch")} == {"batch list_jobs us-central1: ok"}


def test_nothing_is_admitted_until_the_live_batch_jobs_can_be_counted():
    with Tenants(exits(0, "1h")) as sim:
        start_a_gang(sim)
        sim.rebuild()
        sim.weather.traps += [("list_jobs", "-", Fate.FAILS)] * 12
        sim.labels = {}  # so that it has no search of its own to wait for
        sim.apply(NEXT, gang={"nodes": 8}, **EIGHT_CPUS)
        assert sim.run(120, lambda: sim.status(NEXT)["reason"] == "BatchUnavailable")
        assert "until the class's live Batch jobs can be counted" in sim.status(NEXT)["message"]
        assert sim.run(1800, lambda: sim.status(NEXT)["reason"] == "ClassLimitReached")
        assert len(sim.cloud.history()) == 1


@pytest.mark.parametrize("edit", ["delete", "no limits"])
def test_the_list_is_not_tried_for_ever_once_the_class_has_no_use_for_it(edit):
    with Tenants() as sim:
        sim.set_class(limits={"cpus": 80})
        sim.weather.traps += [("list_jobs", "-", Fate.FAILS)] * 100
        sim.labels = {}
        sim.apply(NEXT)
        assert sim.run(120, lambda: sim.status(NEXT)["reason"] == "BatchUnavailable")
        sim.delete(NEXT)
        sim.api.delete(sim.api.classes[None, "main"]) if edit == "delete" else sim.set_class(limits={})
        sim.run(180)
        left = len(sim.weather.traps)
        sim.run(300)
        sweeps = 1 if edit == "no limits" else 0
        assert left - len(sim.weather.traps) <= sweeps


def test_the_slices_of_an_orphaned_array_count_as_one_job():
    with Tenants(exits(0, "never")) as sim:
        sim.set_class(limits={"activeJobs": 2})
        sim.apply(BIG, array={"count": 8, "parallelism": 2}, deletionPolicy="Orphan")
        assert sim.run(60, lambda: sim.status(BIG).get("attempts"))
        sim.apply(BIG, array={"count": 8, "parallelism": 4})
        assert sim.run(600, lambda: len(sim.cloud.history()) == 2)
        sim.run(30)
        sim.delete(BIG)
        sim.run(30)
        sim.apply(NEXT)
        sim.apply(("ads", "third"))
        sim.run(120)
        reasons = [sim.status(key)["reason"] for key in (NEXT, ("ads", "third"))]
        assert (reasons.count("ClassLimitReached"), sim.promises.broken) == (1, {})


def test_someone_elses_job_with_our_labels_stops_nothing():
    with Tenants(exits(0, "1h")) as sim:
        start_a_gang(sim)
        (record,) = sim.cloud.history()
        record.request.job_id = "copy"
        group = record.request.job.task_groups[0]
        group.require_hosts_file = group.permissive_ssh = False
        group.task_environments[0].variables.clear()
        del record.request.job.labels["batchwarden-cluster"]
        sim.promises.check = lambda: None  # its VMs aren't the operator's doing
        sim.cloud.create_job(record.request)
        sim.crash(sim.leader)
        sim.apply(NEXT, **EIGHT_CPUS)
        assert sim.run(600, lambda: sim.status(NEXT)["phase"] == "Running")
        assert sim.promises.broken == {}


def test_the_meter_notices_a_gang_that_is_counted_by_its_edited_spec(monkeypatch):
    monkeypatch.setattr(limits, "tasks_at_once", lambda part, nodes: 2)
    assert WITHIN_LIMITS in play_change(edit_it_down)[0]


def test_the_meter_notices_batch_jobs_that_go_uncounted(monkeypatch):
    monkeypatch.setattr(Strays, "_add", lambda *_: None)
    assert WITHIN_LIMITS in play_change(lose_the_cluster)[0]


def test_the_meter_notices_a_large_job_that_small_ones_keep_passing(monkeypatch):
    set_aside = fair_queue._Walk.set_aside

    def only_if_it_fits(walk, entry):
        return not fair_queue._exceeded(entry, walk._class.taken, walk._class.limits) and set_aside(walk, entry)

    def starve():
        with Tenants(exits(0, "10m")) as sim:
            sim.set_class(limits={"cpus": 8})
            sim.apply(NEXT, machines=types("n2-standard-4"))
            sim.run(300)
            sim.apply(BIG, **EIGHT_CPUS)
            Seed(sim, sim.weather.rng).keep_the_line_full(seconds=2400)
            return list(sim.promises.broken)

    assert starve() == []
    monkeypatch.setattr(fair_queue._Walk, "set_aside", only_if_it_fits)
    assert starve() == [NOBODY_STARVES]


def test_an_orphans_share_ends_with_its_batch_job_though_another_finalizer_keeps_the_object():
    with Tenants(exits(0, "5m")) as sim:
        start_a_gang(sim)
        job = sim.api.jobs[BIG]
        sim.api.write_finalizers(job, [*job["metadata"]["finalizers"], "example.com/backup"])
        orphan_it(sim)
        sim.apply(NEXT, gang={"nodes": 8}, **EIGHT_CPUS)
        assert sim.run(900, lambda: sim.status(NEXT)["phase"] == "Running")
        assert (BIG in sim.api.jobs, sim.promises.broken) == (True, {})
