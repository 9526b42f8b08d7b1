"""A run that has ended stays ended, when Batch's own record doesn't show how, and when that record has expired."""

import asyncio

import pytest

from batchwarden.api import CANCEL_ANNOTATION
from tests.support.arrays import by_index
from tests.support.manifests import FLUX, SPOT, STANDARD, exits, quota_event, stuck
from tests.support.simulation import Simulation

DAY = 86400
REGIONS = ("us-central1", "us-east4")
OUT_OF_STOCK = {"regions": {region: {"stockouts": [{"until": "2h"}]} for region in REGIONS}}


def declared(how, *rules, world=None, **spec):
    sim = Simulation(
        {"jobs": list(rules)} | (world or {}), REGIONS, **spec | ({"runId": "a"} if how == "runId" else {})
    )
    if how == "Flux":
        sim.metadata["labels"] = FLUX
    return sim


def cancel(sim):
    sim.metadata["annotations"] = {CANCEL_ANNOTATION: sim.status.run}


def cancelled(how):
    sim = declared(how, exits(0, "5h"))
    sim.run_to("Running")
    cancel(sim)
    return sim


def cancelled_from_outside(how):
    sim = declared(how, exits(0, "5h"))
    sim.run_to("Running")
    sim.cancel_from_outside()
    return sim


def deleted_from_outside(how):
    sim = declared(how, exits(0, "5h"))
    sim.run_to("Running")
    sim.delete_from_outside()
    return sim


def cancelled_before_any_attempt(how):
    sim = declared(how, suspend=True)
    sim.run_to("Suspended")
    cancel(sim)
    return sim


def half_done(how):
    sim = declared(how, array={"count": 6, "parallelism": 2})
    sim.run(lambda status: status.tasks.succeeded == 2)
    cancel(sim)
    return sim


ENDINGS = {
    "cancel": (cancelled, "Cancelled"),
    "gcloud cancel": (cancelled_from_outside, "Cancelled"),
    "gcloud delete": (deleted_from_outside, "BatchJobLost"),
    "no attempt": (cancelled_before_any_attempt, "Cancelled"),
    "array": (half_done, "Cancelled"),
    "total": (lambda how: declared(how, exits(0, "5h"), timeouts={"total": "10m"}), "DeadlineExceeded"),
    "capacity": (lambda how: declared(how, world=OUT_OF_STOCK, timeouts={"wait": "20m"}), "CapacityDeadlineExceeded"),
    "quota": (lambda how: declared(how, stuck(quota_event()), timeouts={"quota": "10m"}), "QuotaDeadlineExceeded"),
    "dependency": (
        lambda how: declared(how, dependsOn=[{"name": "x"}], timeouts={"wait": "5m"}),
        "WaitDeadlineExceeded",
    ),
}


def forget_what_ended_it(sim):
    sim.metadata.pop("annotations", None)
    sim.edit(suspend=False, timeouts={}, dependsOn=[])


def result(status):
    return status.reason, status.reason_field, status.succeeded_indexes, status.failed_indexes, status.attempt


def stay_up(sim, days):
    """The job is reconciled only at the times that it asks for."""
    end = sim.time + days * DAY
    while (wake_at := asyncio.run(sim.reconcile()).wake_at) and wake_at.timestamp() < end:
        sim.time = wake_at.timestamp()
    sim.time = end


@pytest.mark.parametrize("how", ["runId", "Flux"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_run_that_was_cut_short_stays_ended(ending, how):
    begin, reason = ENDINGS[ending]
    sim = begin(how)
    before, attempts = sim.run(), len(sim.attempts_in_batch())
    (receipt,) = sim.receipts()
    assert (before.reason, receipt.ended_at is not None, receipt.vms_created) == (reason, True, 0)

    forget_what_ended_it(sim)
    for _ in range(2):
        sim.sleep(DAY)
        sim.rebuild()
        after = sim.run()
        assert (result(after), len(sim.attempts_in_batch())) == (result(before), attempts)
        assert after.message.startswith(before.message)


@pytest.mark.parametrize("how", ["runId", "Flux", "by hand"])
def test_a_backup_from_before_the_cancel_does_not_revive_the_run(how):
    sim = cancelled(how)
    backup = sim.writes[-1]
    sim.run()
    forget_what_ended_it(sim)
    for status in (backup, None):
        sim.restore(status)
        assert (sim.run().reason, len(sim.attempts_in_batch())) == ("Cancelled", 1)


@pytest.mark.parametrize("how", ["runId", "Flux"])
@pytest.mark.parametrize("code", [0, 1])
def test_a_result_that_batch_shows_needs_no_receipt(how, code):
    sim = declared(how, exits(code))
    sim.run()
    stay_up(sim, days=44)
    assert len(sim.cloud.history()) == 1


@pytest.mark.parametrize("in_new_cluster", [True, False])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_job_that_was_applied_by_hand_stays_ended_when_it_is_restored_without_its_status(ending, in_new_cluster):
    sim = ENDINGS[ending][0]("by hand")
    before, attempts = sim.run(), len(sim.attempts_in_batch())
    forget_what_ended_it(sim)
    sim.sleep(DAY)
    sim.restore(in_new_cluster=in_new_cluster)
    assert (result(sim.run()), len(sim.attempts_in_batch())) == (result(before), attempts)


@pytest.mark.parametrize(
    ("rule", "before", "after"),
    [
        (exits(50001, provisioning="SPOT"), {"machines": [SPOT]}, {"machines": [SPOT, STANDARD]}),
        ({"needsMemory": "8Gi"}, {}, {"retry": {"growMemory": {"max": "16Gi"}}}),
        ({"needsMemory": "8Gi"}, {"retry": {"growMemory": {"max": "4Gi"}}}, {"retry": {"growMemory": {"max": "16Gi"}}}),
    ],
)
def test_a_remedy_that_the_class_has_gained_revives_nothing(rule, before, after):
    sim = declared("Flux", rule)
    sim.set_class(*REGIONS, defaults=before)
    ended, attempts = sim.run(), len(sim.attempts_in_batch())
    sim.set_class(*REGIONS, defaults=after)
    sim.rebuild()
    assert (ended.phase, result(sim.run()), len(sim.attempts_in_batch())) == ("Failed", result(ended), attempts)


def test_a_fallback_that_is_added_after_the_end_revives_nothing():
    sim = declared("Flux", exits(50001, provisioning="SPOT"), machines=[SPOT], retry={"preemptions": 0})
    assert sim.run().reason == "RetriesExhausted"
    sim.edit(machines=[SPOT, STANDARD])
    sim.run()
    sim.rebuild()
    assert (sim.run().reason, len(sim.attempts_in_batch())) == ("RetriesExhausted", 1)


def test_a_budget_that_was_lowered_to_end_a_run_keeps_it_ended():
    sim = declared("runId", exits(1, "1h"), retry={"failures": 3})
    sim.run_to("Running")
    sim.edit(retry={"failures": 0})
    assert sim.run(poll=600).reason == "RetriesExhausted"
    sim.rebuild()
    assert (sim.run().reason, len(sim.attempts_in_batch())) == ("RetriesExhausted", 1)


@pytest.mark.parametrize(("how", "arrival"), [("runId", "rebuild"), ("Flux", "rebuild"), ("by hand", "restore")])
@pytest.mark.parametrize("rule", [exits(0), by_index("[13]", 1)])
def test_a_finished_run_outlives_batchs_sixty_days(how, arrival, rule):
    sim = declared(how, rule, array={"count": 5})
    before = sim.run()
    for days in (61, 400):
        stay_up(sim, days)
        assert sim.attempts_in_batch()[0].name not in [job.name for job in sim.cloud.jobs()]
        sim.sleep(14 * DAY)
        getattr(sim, arrival)()
        after = sim.run()
        assert (result(after), after.attempts, len(sim.attempts_in_batch())) == (result(before), before.attempts, 1)
    assert len(sim.receipts()) <= 14
    assert sim.cloud.live_vms() == 0


def test_an_array_that_is_suspended_for_months_keeps_its_progress():
    sim = declared("Flux", by_index("3", 1, 0), array={"count": 9}, retry={"failures": 1})
    sim.run_to(reason="BackingOff")
    sim.edit(suspend=True)
    stay_up(sim, days=100)
    sim.rebuild()
    sim.edit(suspend=False)
    status = sim.run()
    assert (status.reason, status.last_attempt.array.indexes, status.budgets_used.failures) == ("Succeeded", "3", 1)
    assert sum(record.task_successes for record in sim.attempts_in_batch()) == 9


def test_the_same_run_id_with_another_task_is_refused_when_only_a_receipt_is_left():
    sim = declared("runId")
    sim.run()
    stay_up(sim, days=70)
    sim.edit(task={"script": "echo other"})
    sim.rebuild()
    assert sim.run().reason == "RunIdReused"
    stay_up(sim, days=10)
    assert len(sim.cloud.history()) == 2


def test_a_receipt_that_cannot_be_written_holds_nothing_up_and_is_written_later():
    sim = cancelled("runId")
    sim.fail("create_job", "PERMISSION_DENIED", "no role")
    status = sim.run()
    assert (status.reason, "no role" in status.warning) == ("Cancelled", True)
    writes = len(sim.writes)
    stay_up(sim, days=3)
    assert len(sim.writes) - writes < 20

    sim.mend()
    stay_up(sim, days=2)
    assert (sim.status.warning, len(sim.receipts())) == (None, 1)
    forget_what_ended_it(sim)
    sim.rebuild()
    assert sim.run().reason == "Cancelled"


def test_a_receipt_whose_reply_is_lost_is_written_once():
    sim = declared("runId", suspend=True)
    sim.set_class("us-central1")
    sim.run_to("Suspended")
    cancel(sim)
    sim.fail("create_job", after_effect=True)
    sim.run()
    sim.mend()
    stay_up(sim, days=1)
    assert (len(sim.receipts()), sim.status.receipt.job) == (1, sim.receipts()[0].name)


def test_a_run_that_timed_out_before_it_could_search_does_not_hide_an_earlier_success():
    sim = declared("runId", timeouts={"wait": "5m"})
    sim.run()
    sim.rebuild()
    sim.fail("list_jobs")
    assert sim.run().reason == "WaitDeadlineExceeded"
    sim.mend()
    stay_up(sim, days=1)
    sim.rebuild()
    assert (sim.run().reason, sim.receipts()) == ("Succeeded", [])


def test_a_job_cannot_pass_for_a_receipt_by_its_labels():
    sim = declared("runId", labels={"batchwarden-receipt": "x", "batchwarden-work": "y", "batchwarden-cluster": "z"})
    sim.run()
    labels = sim.cloud.history()[0].request.job.labels
    assert ("batchwarden-receipt" in labels, "batchwarden-work" in labels) == (False, False)
    assert labels["batchwarden-cluster"] == "cluster"
