"""`why`, for an array whose newest attempt is not the one that matters."""

from datetime import UTC, datetime, timedelta

import pytest

from batchwarden.cli.terminal import say
from batchwarden.cli.why_screen import screen
from batchwarden.plugin.case import read_case
from batchwarden.plugin.report import report_on
from tests.support.manifests import job_spec

START = datetime(2026, 1, 1, tzinfo=UTC)
CHARGED = {"chargedTo": "failures", "cause": "ApplicationError", "exitCode": 3}


def a_slice(number, state, end=None, machine="n2-standard-4", **fields):
    """It starts at the minute of its number."""
    place = {"region": "us-central1", "machineType": machine, "provisioning": "Standard"}
    return place | {
        "number": number,
        "job": f"projects/acme-ml/locations/us-central1/jobs/job-0123456789abcdef-{number}",
        "uid": f"uid-{number}",
        "state": state,
        "candidate": place,
        "catalogue": "Bundled",
        "cpu": "1",
        "memory": "1Gi",
        "array": {"count": 10, "indexes": f"{10 * number}-{10 * number + 9}"},
        "startTime": START + timedelta(minutes=number),
        "endTime": end and START + timedelta(minutes=end),
        **fields,
    }


def report(phase, reason, attempts, suspend=False, **status):
    status |= {"observedGeneration": 1, "phase": phase, "reason": reason, "attempts": attempts}
    metadata = {"namespace": "ml", "name": "job", "generation": 1}
    spec = job_spec(array={"count": 999}, suspend=suspend)
    return report_on(read_case({"metadata": metadata, "spec": spec, "status": status}, {}))


@pytest.mark.parametrize(
    ("phase", "reason", "first", "words"),
    [
        ("Pending", "BackingOff", a_slice(1, "Failed", 2, **CHARGED), "logs job --attempt 1"),
        ("Failed", "BatchJobLost", a_slice(1, "Lost", 9), "logs job --attempt 1"),
        (
            "Waiting",
            "CapacityExhausted",
            a_slice(1, "Waiting", None, "c2-standard-8", cause="CapacityExhausted"),
            "c2-",
        ),
        ("Waiting", "WaitingForMachines", a_slice(1, "Waiting", beforeStart=True), "roles/batch.agentReporter"),
        ("Waiting", "Unknown", a_slice(1, "Waiting"), "abcdef-1/details"),
        ("Stopping", "StopUnconfirmed", a_slice(1, "Stopping"), "abcdef-1/details"),
        ("Running", "Running", a_slice(1, "Waiting", cause="QuotaExceeded", quotaMetric="N2_CPUS"), "quota N2_CPUS"),
    ],
)
def test_the_advice_is_about_the_slice_in_trouble(phase, reason, first, words):
    assert words in str(report(phase, reason, [first, a_slice(2, "Succeeded", 5)]).next_steps)


def test_trouble_that_later_slices_have_got_past_is_not_advised_on():
    attempts = [a_slice(1, "Cancelled", 2, beforeStart=True), a_slice(3, "Waiting")]
    assert report("Waiting", "WaitingForMachines", attempts).next_steps[0].text.startswith("Nothing")


def test_an_array_that_runs_is_told_if_its_next_slice_is_in_line():
    answer = report("Running", "Running", [a_slice(1, "Running")], queuedFor={"cpus": 8, "gpus": 0})
    assert answer.next_steps[0].text.startswith("Some indexes are held up. Wait for its turn.")


@pytest.mark.parametrize(
    ("cause", "words"),
    [("ClassNotFound", "spec.className"), ("BatchUnavailable", "keeps trying"), ("NotAllowed", "Change what")],
)
def test_an_array_that_runs_is_told_what_keeps_its_next_slice_back(cause, words):
    blocker = {"cause": cause, "since": START, "message": "Why."}
    answer = report("Running", "Running", [a_slice(1, "Running")], nextSliceBlockedBy=blocker)
    assert answer.next_steps[0].text.startswith("Some indexes are held up.")
    assert (words in answer.next_steps[0].text, answer.blocked_by.cause) == (True, cause)


@pytest.mark.parametrize(("released", "is_held_up"), [(None, False), ("3", True)])
def test_a_suspended_array_is_told_if_that_holds_up_a_retry(released, is_held_up):
    whole = a_slice(1, "Running", array={"count": 999, "indexes": "0-998", "released": released})
    answer = report("Running", "Running", [whole], suspend=True, tasks={"total": 999})
    assert ("Resume it." in answer.next_steps[0].text) == is_held_up


def test_slices_that_succeeded_hide_no_open_or_failed_one(capsys):
    attempts = [a_slice(2, "Running"), a_slice(22, "Failed", 23, **CHARGED)]
    attempts += [a_slice(number, "Succeeded", number + 1) for number in range(23, 41)]
    for line in screen(report("Running", "Running", attempts), START + timedelta(hours=1)):
        say(*line)
    text = capsys.readouterr().out
    assert [int(line.split()[0]) for line in text.splitlines() if line[:1].isdigit()] == [2, 22, 37, 38, 39, 40]
    assert "(34 more not shown; -o json has 20 of the 40)" in text
