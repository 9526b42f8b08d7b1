import itertools

from prometheus_client import generate_latest

from batchwarden.controller.leadership import Leadership
from batchwarden.controller.metrics import _QUOTA_BLOCKS, JobMetrics
from batchwarden.telemetry.gauges import showing
from tests.support.monitoring import Scrape

_versions = itertools.count(1)
NOON, LATER = "2026-01-01T12:00:00Z", "2026-01-01T12:01:30Z"


def job(name="job", uid="u", phase="Running", reason="Running", **status):
    metadata = {"namespace": "ml", "name": name, "uid": uid, "resourceVersion": str(next(_versions))}
    return {"metadata": metadata, "status": {"phase": phase, "reason": reason, "run": "r"} | status}


def attempt(number, state, **fields):
    return {"number": number, "state": state, "startTime": NOON} | fields


def read(metrics, leadership=None):
    with showing(metrics.gauges, only_while=(leadership or Leadership()).holds):
        return Scrape(generate_latest().decode())


def test_each_transition_counts_once_and_history_does_not():
    metrics = JobMetrics("prod")
    before = read(metrics)
    earlier = attempt(1, "Failed", cause="HostError", taskStartTime=NOON, endTime=NOON)
    clock = {"wait": {"since": NOON, "earlierMilliseconds": 30_000}}
    waiting = job(phase="Waiting", reason="WaitingForMachines", attempts=[earlier], waiting=clock)
    attempts = [earlier, attempt(2, "Cancelled", cause="QuotaExceeded", endTime=LATER)]
    attempts.append(attempt(3, "Succeeded", taskStartTime=LATER, endTime=LATER))
    done = job(phase="Succeeded", reason="Succeeded", attempts=attempts, completionTime=LATER)
    for version in (waiting, done, waiting, done):
        metrics.observe(version, deleted=False)

    after = read(metrics)
    grown = {
        (sample.name.removeprefix("batchwarden_"), *sample.labels.values()): change
        for name in ("attempts_total", "jobs_finished_total", "wait_seconds_sum", "wait_seconds_count", "jobs")
        for sample in after.series(name)
        if (change := round(sample.value - before.sum(name, **sample.labels)))
    }
    assert grown == {
        ("attempts_total", "QuotaExceeded"): 1,
        ("attempts_total", "Succeeded"): 1,
        ("jobs_finished_total", "Succeeded"): 1,
        ("wait_seconds_sum",): 120,
        ("wait_seconds_count",): 1,
        ("jobs", "Succeeded", "Succeeded"): 1,
    }


def test_only_this_installations_living_jobs_are_counted():
    metrics, old = JobMetrics("prod"), job("recreated", "old")
    for seen in (old, job("recreated", "new"), job("deleted"), job("taken"), job("taken", installation="other")):
        metrics.observe(seen, deleted=False)
    metrics.observe(old, deleted=True)
    metrics.observe(job("deleted"), deleted=True)
    assert read(metrics).sum("jobs") == 1
    assert read(metrics, Leadership(until=0)).series("jobs") == []


def test_ten_thousand_strange_statuses_make_few_series():
    _QUOTA_BLOCKS.clear()  # of other tests' quotas
    metrics = JobMetrics("prod")
    for number in range(10_000):
        blocker = {"cause": "QuotaExceeded", "metric": f"METRIC_{number}", "region": "us-east4"}
        metrics.observe(job(f"job-{number}", phase=f"P{number}", reason=f"R{number}", blockedBy=blocker), deleted=False)
    found = read(metrics)
    assert found.sum("jobs", phase="Other", reason="Other") == found.sum("quota_blocked_jobs") == 10_000
    assert len(found.series("quota_blocked_jobs")) == 201
