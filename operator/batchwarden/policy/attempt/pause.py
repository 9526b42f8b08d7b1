"""The pause before a run's next attempt."""

from batchwarden.api.status import Attempt
from batchwarden.api.vocabulary import AttemptState
from batchwarden.policy.admission.classes import JobClass
from batchwarden.policy.attempt.inputs import situation_of
from batchwarden.policy.placement.choice import Choice, choose
from batchwarden.policy.retry import backoff
from batchwarden.policy.retry.demand import waiting_cohorts
from batchwarden.policy.retry.indexes import Indexes
from batchwarden.policy.retry.usage import Usage
from batchwarden.policy.state import RunState


def schedule_retry(run: RunState, closed: Attempt) -> None:
    """Sets `retryTime`, unless the next attempt may follow at once or there will be none."""
    status = run.status
    if status.verdict or status.earlier_jobs or not Indexes.of(status).unfinished(run.spec):
        return
    if not (closed.charged_to or closed.state is AttemptState.SUCCEEDED):
        _back_off_after_a_round(run, closed)
        return
    if not closed.array:  # an array's pause begins when its indexes are charged
        _back_off(run, closed, Usage.of_run(status).charges)
    if backoff.is_pause_after_failure(status) and not status.open_attempts:
        # The clocks are kept, paused, so that the status shows the deadline that follows the backoff.
        status.waiting = run.waiting
        run.pause_clocks()


def back_off_for_indexes(run: RunState, attempt: Attempt) -> None:
    """Some of its indexes are due another try. They share a pause that has begun, or it might never end."""
    status = run.status
    if status.verdict or status.earlier_jobs or (status.retry_time and status.retry_time > run.now):
        return
    cohorts = waiting_cohorts(run.spec, status)
    if cohorts and any(cohorts[0].most_used):  # otherwise the next indexes have never failed
        _back_off(run, attempt, cohorts[0].most_charges)


def _back_off(run: RunState, failed: Attempt, charges: int) -> None:
    run.status.retry_time = run.now + backoff.pause(run.spec.retry.backoff, max(0, charges - 1), failed.job)


def _back_off_after_a_round(run: RunState, closed: Attempt) -> None:
    """No task failed. Another candidate is tried at once, until each has had its turn."""
    run.start_wait_clock()
    job_class = run.job.admission
    choice = choose(situation_of(run, job_class, None)) if isinstance(job_class, JobClass) else None
    if isinstance(choice, Choice) and not choice.starts_over:
        return
    pause = backoff.pause_between_rounds(run.spec.retry.backoff, run.waiting.resubmissions, closed.job)
    run.status.retry_time = run.now + pause
    run.waiting.resubmissions += 1
