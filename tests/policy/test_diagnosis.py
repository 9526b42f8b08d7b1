"""Wordings and orders beyond the field cases, which `tests/cli/test_explain.py` runs."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchwarden.gcp.documents import read_job, read_tasks, report_of
from batchwarden.policy.diagnosis.diagnosis import diagnose, explain_refusal
from batchwarden.policy.diagnosis.reports import JobReport, JobState, StatusEvent, TaskReport
from batchwarden.policy.diagnosis.wording import Quota
from tests.support.manifests import as_json, field_cases, quota_event

HOLD = "Quota checking process decided to delay scheduling for the job j-1 due to inadequate quotas [{}]."
STOCK_OUT = "The zone 'projects/p/zones/us-west1-b' does not have enough resources available."


def move(old, new, job="j"):
    return f"Job state is set from {old} to {new} for job projects/1/locations/us-west1/jobs/{job}."


def events(*texts):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    return tuple(StatusEvent(text, start + timedelta(minutes=n)) for n, text in enumerate(texts))


def diagnosis(state, *texts, **fields):
    return diagnose(JobReport(JobState(state), events=events(*texts), **fields))


@pytest.mark.parametrize(
    ("text", "cause", "code"),
    [
        (
            "Job failed due to task failures. For example, task with index 3 failed, failed task event description "
            "is Task state is updated from RUNNING to FAILED on zones/us-west1-b/instances/1 with exit code 42.",
            "ApplicationError",
            42,
        ),
        ("Task state is updated from PENDING to FAILED due to a new phrase with exit code 50001.", "Preempted", 50001),
        ("Task state is updated from RUNNING to FAILED due to Spot VM preemption.", "Preempted", None),
        (
            "Task state is updated from RUNNING to FAILED due to VM is recreated during task execution",
            "HostError",
            None,
        ),
        ("Task ended. Exit code: 137", "OutOfMemory", 137),
        ("Runnable exited with status 125", "ContainerStart", 125),
        ("Task state is updated from RUNNING to FAILED with exit code 50007.", "Unknown", 50007),
        ("Task state is updated from RUNNING to FAILED with exit code 0.", "Unknown", None),
    ],
)
def test_task_failures(text, cause, code):
    found = diagnosis("FAILED", move("RUNNING", "FAILED") + text)
    assert (found.cause, found.exit_code) == (cause, code)


@pytest.mark.parametrize(
    ("text", "quota"),
    [
        ('Quota "NVIDIA_L4_GPUS" exceeded. Limit: 1 in region me-central2', Quota("NVIDIA_L4_GPUS", 1, "me-central2")),
        (
            "Quota 'CPUS' exceeded.  Limit: 2,400.0 in region northamerica-northeast1.",
            Quota("CPUS", 2400, "northamerica-northeast1"),
        ),
        (
            "Quota 'SSD_TOTAL_GB' exceeded. Limit: 1e+06 in region europe-west10.",
            Quota("SSD_TOTAL_GB", 10**6, "europe-west10"),
        ),
        ("Quota 'CPUS' exceeded.", Quota("CPUS", None)),
        ("Quota 'GPUS-ALL-REGIONS-per-project' exceeded. Limit: 0.0 globally.", Quota("GPUS_ALL_REGIONS", 0)),
        ("Quota\u00a0\u2018CPUS\u2019 exceeded. Limit:\u00a08", Quota("CPUS", 8)),
        (HOLD.format("Quota: CPUS, limit: 8, usage: 0, wanted: 16."), Quota("CPUS", 8, wanted=16)),
        (
            HOLD.format(
                "Quota: CPUS, limit: 8, usage: 8, wanted: 2. Quota: NVIDIA_T4_GPUS, limit: 0, usage: 0, wanted: 1."
            ),
            Quota("NVIDIA_T4_GPUS", 0, wanted=1),
        ),
        ("Job gets non-retryable information Batch Error: code - CODE_GCE_QUOTA_EXCEEDED, description - new", None),
    ],
)
def test_quota_wordings(text, quota):
    found = diagnosis("SCHEDULED", text)
    assert (found.cause, found.quota) == ("QuotaExceeded", quota)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "Job gets no longer retryable information Batch Error: code - CODE_GCE_ZONE_RESOURCE_POOL_EXHAUSTED",
            "CapacityExhausted",
        ),
        ("A n2-standard-8 VM instance is currently unavailable in the us-west1-b zone.", "CapacityExhausted"),
        (
            "Batch Error: code - CODE_GCE_PERMISSION_DENIED, description - Required 'compute.subnetworks.use'",
            "Misconfigured",
        ),
        ("Batch Error: code - CODE_VOLUME_INVALID_ARGUMENT, description - new", "Misconfigured"),
        ("INVALID_FIELD_VALUE,BACKEND_ERROR", "Misconfigured"),
        ("no VM has agent reporting correctly within the time window 1080 seconds", "Misconfigured"),
        ("Job gets non-retryable information Batch Error: code - CODE_NEVER_SEEN, description - new", "Misconfigured"),
        ("Job gets non-retryable information Batch Error: code - CODE_GCE_INTERNAL_ERROR", "Unknown"),
        ("VM in Managed Instance Group meets error: Batch Error: code - CODE_NEVER_SEEN", "Unknown"),
    ],
)
def test_scheduling_errors(text, cause):
    assert diagnosis("FAILED", text, move("SCHEDULED_PENDING_FAILED", "FAILED")).cause == cause


@pytest.mark.parametrize(
    ("state", "texts", "cause"),
    [
        ("SCHEDULED", [HOLD.format("Quota: CPUS, limit: 8, usage: 8, wanted: 2."), move("QUEUED", "SCHEDULED")], None),
        ("SCHEDULED", [quota_event(), move("QUEUED", "SCHEDULED")], "QuotaExceeded"),
        ("SCHEDULED", [quota_event(), STOCK_OUT], "CapacityExhausted"),
        ("SCHEDULED", [quota_event(limit=0), quota_event(limit=8), STOCK_OUT], "CapacityExhausted"),
        ("SCHEDULED", [quota_event(limit=0), move("QUEUED", "SCHEDULED"), STOCK_OUT], "CapacityExhausted"),
        ("FAILED", ["Job gets non-retryable information VMs not functioning within the time window"], "Unknown"),
        ("SCHEDULED", [STOCK_OUT, "Something new"], "CapacityExhausted"),
        ("SCHEDULED", [move("QUEUED", "SCHEDULED", job="quota-exceeded-exit-code-1")], None),
        ("FAILED", [STOCK_OUT, move("SCHEDULED", "RUNNING"), move("RUNNING", "FAILED")], "Unknown"),
        ("SUCCEEDED", [quota_event(limit=0), "Something new"], None),
    ],
)
def test_later_events_settle_earlier_ones(state, texts, cause):
    assert diagnosis(state, *texts).cause == cause


def test_a_running_job_whose_task_lost_its_vm_is_blocked_only_by_what_came_after():
    started, pending = move("SCHEDULED", "RUNNING"), {"PENDING": 1}
    assert diagnosis("RUNNING", STOCK_OUT, started, counts=pending).cause is None
    assert diagnosis("RUNNING", started, STOCK_OUT, counts=pending).cause == "CapacityExhausted"


def test_a_sibling_stopped_without_a_code_does_not_hide_the_failure_that_has_one():
    failed = "Task state is updated from RUNNING to FAILED"
    tasks = (
        TaskReport(0, "FAILED", events(failed)),
        TaskReport(1, "FAILED", events(f"{failed} with exit code 50001.")),
    )
    assert diagnosis("FAILED", tasks=tasks).cause == "Preempted"


@pytest.mark.parametrize("texts", [["Something \x1b[31mnew\nhere"], [STOCK_OUT, "Something \x1b[31mnew\nhere"]])
def test_unknown_text_is_shown_but_not_its_control_characters(texts):
    assert '"Something [31mnew here"' in diagnosis("SCHEDULED", *texts).message


@pytest.mark.parametrize("case", field_cases("job-statuses.json"), ids=lambda case: case["id"])
def test_the_order_of_events_and_tasks_is_irrelevant(case, tmp_path):
    (tmp_path / "job").write_bytes(as_json(case["job"]))
    (tmp_path / "tasks").write_bytes(as_json(case.get("tasks", [])))
    job = report_of(read_job(str(tmp_path / "job")), read_tasks(str(tmp_path / "tasks")))
    rng = random.Random(case["id"])

    def shuffled(items):
        return tuple(rng.sample(items, len(items)))

    for _ in range(10):
        tasks = [replace(task, events=shuffled(task.events)) for task in job.tasks]
        other = diagnose(replace(job, events=shuffled(job.events), tasks=shuffled(tasks)))
        assert replace(other, task_start_time=None) == replace(diagnose(job), task_start_time=None)


FRAGMENTS = [
    "Quota ",
    "'CPUS'",
    " exceeded",
    "Limit: ",
    "9" * 400,
    "1e999",
    "exit code ",
    move("QUEUED", "FAILED"),
    "{x}",
]


@given(st.sampled_from(JobState), st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.text()).map("".join), max_size=3))
def test_any_text_gets_a_bounded_printable_answer(state, texts):
    found = diagnosis(state, *texts)
    assert 0 < len(found.message) < 2500
    assert found.message.isprintable()
    assert found.cause is not None or state is not JobState.FAILED


def test_a_limit_that_is_no_finite_number_is_unknown():
    assert diagnosis("QUEUED", "Quota 'CPUS' exceeded. Limit: 1e999").quota.limit is None


@pytest.mark.parametrize(
    ("case", "another_candidate_may_help"),
    [
        ("machine-too-small", True),
        ("accelerator-unsupported", True),
        ("allowed-locations-outside-region", True),
        ("no-external-ip-needs-both", False),
        ("network-trailing-slash", False),
        ("template-service-account-mismatch", False),
        ("max-retry-count-too-high", False),
    ],
)
def test_which_refusals_blame_the_candidate(case, another_candidate_may_help):
    (message,) = (found["message"] for found in field_cases("api-errors.json") if found["id"] == case)
    assert explain_refusal(message).blames_candidate is another_candidate_may_help


def test_the_jobs_own_name_is_no_evidence_against_its_candidate():
    text = "Instance 'region-sync-0a1b2c3d-group0-0-abcd' creation failed: Constraint constraints/compute.x violated"
    assert not explain_refusal(text).blames_candidate
