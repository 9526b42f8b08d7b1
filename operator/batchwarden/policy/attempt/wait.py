"""An attempt whose Batch job is alive with no task running: show what it waits for, and stop it when that is due."""

from datetime import datetime
from typing import NamedTuple

from batchwarden.api.status import Attempt, Blocker, Verdict
from batchwarden.api.vocabulary import AttemptState, CatalogueSource, Cause, Phase, Provisioning, Reason
from batchwarden.policy.actions import GetJob
from batchwarden.policy.admission.classes import JobClass
from batchwarden.policy.attempt.inputs import deadline_is_for_some_indexes_only, refusal_of, situation_of
from batchwarden.policy.attempt.record import add_refusal, clear_cause, has_refusal, set_cause
from batchwarden.policy.attempt.stop import stop
from batchwarden.policy.deadlines import deadline_verdict, is_blocked_by_batch, timestamp
from batchwarden.policy.diagnosis.diagnosis import Diagnosis
from batchwarden.policy.diagnosis.observation import Answer
from batchwarden.policy.placement.choice import Choice, NoCandidate, candidate_timeout, choose
from batchwarden.policy.state import Result, RunState

_PLANS = {
    Reason.FAILING_OVER: "The next candidate is tried at {}.",
    Reason.GANG_INCOMPLETE: "Unless every node is up by {}, all are released.",
}
_CATALOGUE_NOTES = {
    CatalogueSource.LAST_GOOD: "Compute Engine's catalogue could not be read, so its last good copy was used.",
    CatalogueSource.BUNDLED: "Compute Engine's catalogue could not be read, so the bundled table was used.",
}
_UNTRIED = "Other candidates were left untried: lower timeouts.candidate to reach them in time."


class _PlannedStop(NamedTuple):
    at: datetime
    why: Verdict | Reason
    is_for_untried_candidates: bool = False


def follow_waiting(run: RunState, attempt: Attempt, answer: Answer, found: Diagnosis) -> Result | None:
    """None if the attempt is being stopped."""
    if run.status.verdict and attempt.stop_reason:
        return None
    if run.spec.suspend:
        return _suspend(run, attempt, answer)
    if not attempt.stop_reason:
        mirror_blocker(run, attempt, found)
        return _wait_or_stop(run, attempt, answer, found)

    # It is making way for another attempt, and the run's deadline may come first. A failed node is charged before that.
    run.start_wait_clock()
    if attempt.stop_reason == Reason.NODE_FAILED or deadline_is_for_some_indexes_only(run, attempt):
        return None
    if verdict := run.overdue():
        stop(run, attempt, verdict)
    return None


def _suspend(run: RunState, attempt: Attempt, answer: Answer) -> Result | None:
    if not attempt.stop_reason:
        if answer.may_be_stale:
            return Result(GetJob(attempt.job))
        clear_cause(attempt)
        stop(run, attempt, Reason.SUSPENDED)
    run.pause_clocks()
    return None


def mirror_blocker(run: RunState, attempt: Attempt, found: Diagnosis) -> None:
    """Carries what Batch says about a wait into the attempt, `blockedBy` and the clocks."""
    run.start_wait_clock()
    if found.cause is None:
        # Until it reports a cause of its own, a resubmitted job is taken to be short of what the last one was.
        is_inherited = is_blocked_by_batch(run.status) and not attempt.blocked_time
        if found.has_vm or not is_inherited:
            run.unblock()
        clear_cause(attempt)
        return

    # The event's own time survives our restarts. But Google's clock is not ours, and if the job has got past
    # an earlier blocker, the time before that has been counted already.
    since = run.now
    if found.since and (run.status.blocked_by or not attempt.blocked_time):
        since = min(run.now, max(found.since, attempt.start_time, run.waiting.wait.since or run.now))
    attempt.blocked_time = attempt.blocked_time or since

    refusal = refusal_of(run, attempt, found)
    quota = refusal or found.quota
    metric, limit = (quota.metric, quota.limit) if quota else (None, None)
    cause = Cause.QUOTA_EXCEEDED if metric else found.cause
    message = refusal.message if refusal else found.message
    set_cause(attempt, cause, message, metric)
    run.block(
        Blocker(
            cause=cause,
            metric=metric,
            limit=limit,
            region=attempt.region,
            zone=found.zone,
            since=since,
            message=message,
        )
    )


def _wait_or_stop(run: RunState, attempt: Attempt, answer: Answer, found: Diagnosis) -> Result | None:
    attempt.state = AttemptState.WAITING
    refusal = refusal_of(run, attempt, found)
    if refusal and not has_refusal(run, refusal):
        if answer.may_be_stale:
            return Result(GetJob(attempt.job))
        add_refusal(run, refusal)

    stops = _planned_stops(run, attempt, found, at_once=answer.at)
    if due := [planned for planned in stops if planned.at <= run.now]:
        # A verdict goes before a move to another candidate, which it would only end.
        first = next((planned for planned in due if isinstance(planned.why, Verdict)), due[0])
        if answer.may_be_stale or answer.at < first.at:  # the task may have started since
            return Result(GetJob(attempt.job))
        stop(run, attempt, first.why)
        return None

    blocker = run.status.blocked_by
    story = [f"Attempt {attempt.number} is waiting for {attempt.candidate.describe(run.spec.nodes)}."]
    story += filter(None, (_CATALOGUE_NOTES.get(attempt.catalogue), blocker.message if blocker else None))
    story += [_PLANS[planned.why].format(timestamp(planned.at)) for planned in stops if isinstance(planned.why, Reason)]
    run.show_with_deadline(Phase.WAITING, blocker.cause if blocker else Reason.WAITING_FOR_MACHINES, " ".join(story))
    return Result(wake_at=min((planned.at for planned in stops), default=None))


def _planned_stops(run: RunState, attempt: Attempt, found: Diagnosis, at_once: datetime) -> list[_PlannedStop]:
    """When, and why, the attempt will be stopped if it is still waiting."""
    stops = list(filter(None, (_leave_candidate(run, attempt, found, at_once), _release_gang(run, attempt, found))))
    deadline = run.deadline
    if deadline is None:
        return stops
    in_time = [planned for planned in stops if planned.at < deadline.at or isinstance(planned.why, Verdict)]
    if deadline_is_for_some_indexes_only(run, attempt):
        return [*in_time, _PlannedStop(deadline.at, Reason.FAILING_OVER)]
    verdict = deadline_verdict(deadline, run.status)
    if any(planned.is_for_untried_candidates and planned.at >= deadline.at for planned in stops):
        verdict = verdict.model_copy(update={"message": f"{verdict.message} {_UNTRIED}"})
    return [*in_time, _PlannedStop(deadline.at, verdict)]


def _leave_candidate(run: RunState, attempt: Attempt, found: Diagnosis, at_once: datetime) -> _PlannedStop | None:
    if found.cause is Cause.MISCONFIGURED and not found.blames_candidate:
        return _PlannedStop(at_once, Verdict(reason=Reason.MISCONFIGURED, message=found.message))
    job_class = run.job.admission
    if not isinstance(job_class, JobClass):
        return None
    situation = situation_of(run, job_class, attempt)
    choice = choose(situation)
    if isinstance(choice, NoCandidate) and not situation.is_for_some_indexes_only:
        return _PlannedStop(at_once, choice.verdict)
    if not isinstance(choice, Choice) or attempt.candidate not in choice.options:
        return _PlannedStop(at_once, Reason.FAILING_OVER)

    # While the class is on hold, a move would give up the place in Batch's queue for none.
    has_alternative = choice.options[0] != attempt.candidate and not job_class.spec.hold
    timeout = candidate_timeout(attempt.candidate, run.spec.timeouts)
    if not (found.cause and attempt.blocked_time and has_alternative) or timeout is None:
        return None
    is_first_round = not choice.starts_over and not run.waiting.resubmissions
    return _PlannedStop(attempt.blocked_time + timeout, Reason.FAILING_OVER, is_first_round)


def _release_gang(run: RunState, attempt: Attempt, found: Diagnosis) -> _PlannedStop | None:
    """A gang may hold VMs from SCHEDULED on, whether or not Batch shows them."""
    holding_since = found.scheduled_time
    # Flex-start queues in that state with no VM, unless quota has let only some through.
    if holding_since and attempt.provisioning is Provisioning.FLEX_START:
        holding_since = found.first_node_time or (found.since if found.cause is Cause.QUOTA_EXCEEDED else None)
    if not (run.spec.gang and holding_since):
        return None
    return _PlannedStop(max(holding_since, attempt.start_time) + run.spec.gang.assemble_within, Reason.GANG_INCOMPLETE)
