"""What one failed try costs, and whether another follows. A lone task or a gang counts as one index."""

from dataclasses import dataclass, replace

from batchwarden.api.job import Retry
from batchwarden.api.status import Verdict
from batchwarden.api.units import format_memory
from batchwarden.api.vocabulary import Budget, Cause, Reason, Treatment
from batchwarden.policy.diagnosis.diagnosis import Diagnosis, Finding
from batchwarden.policy.diagnosis.evidence import SIGKILL, UNRESPONSIVE_CODE
from batchwarden.policy.retry.usage import Usage

_BUDGET_OF_CAUSE = {
    Cause.PREEMPTED: Budget.PREEMPTIONS,
    Cause.HOST_ERROR: Budget.HOST_ERRORS,
    Cause.UNRESPONSIVE: Budget.HOST_ERRORS,
}
_REMEDIES = {
    Cause.PREEMPTED: "Raise it, or add a Standard entry to spec.machines.",
    Cause.HOST_ERROR: "Raise it if this keeps happening.",
    Cause.UNRESPONSIVE: "Raise it, or task.memory.",
    Cause.OUT_OF_MEMORY: "Raise task.memory or retry.growMemory.max, on machines that have it.",
    Cause.TIMEOUT: "Raise timeouts.task, or the step's timeout, if it needs longer.",
}
_SILENT_VM_REMEDY = "Raise it. If this keeps happening, run `batchwarden doctor` on the job's class."
SEE_LOGS = "Its logs are at status.links.logs."
_MOUNT_FAILURE = 32
_MAY_BE_A_BIND = "That is mount's code for a failure, so a volume may not have been bound to its mountPath."


@dataclass(frozen=True, slots=True)
class RetryTerms:
    """What the failures of one attempt are judged by."""

    retry: Retry
    attempt_number: int
    memory_mib: int
    """What the task had."""
    can_leave_spot: bool
    """Whether it ran on Spot, and `machines` has something else."""
    most_memory_mib: int | None = None
    """The most that a usable machine has, if `growMemory` is set and that is known."""
    most_memory_off_spot_mib: int | None = None
    binds_volumes: bool = False
    """Whether a script binds the volumes on the VM. Batch doesn't say if that is the script that failed."""


@dataclass(frozen=True, slots=True)
class IndexResult:
    """Where a failed try leaves its index."""

    cause: Cause
    exit_code: int | None
    message: str
    usage: Usage
    charged_to: Budget | None = None
    verdict: Verdict | None = None
    """Set if no retry follows."""
    before_start: bool = False


def charge(failure: Finding, usage: Usage, terms: RetryTerms) -> IndexResult:
    """Applies the user's rule for the exit code, then grows the memory or spends a budget, or both."""
    result = IndexResult(failure.cause or Cause.UNKNOWN, failure.exit_code, failure.message, usage)
    result = replace(result, before_start=failure.before_start)
    if terms.binds_volumes and failure.exit_code == _MOUNT_FAILURE:
        result = replace(result, message=f"{result.message} {_MAY_BE_A_BIND}")
    if rule := matching_rule(terms.retry, failure.exit_code):
        position, treatment = rule
        said = f"{result.message} retry.exitCodes[{position}]"
        if treatment is Treatment.FATAL:
            verdict = Verdict(reason=Reason.FATAL_EXIT_CODE, message=f"{said} makes that fatal. {SEE_LOGS}")
            return replace(result, verdict=verdict)
        result = replace(result, cause=Cause(treatment), message=f"{said} treats that as {treatment}.")

    if grown_mib := _more_memory(result, terms):
        result = replace(result, usage=usage._replace(grown_memory_mib=grown_mib))
        if result.cause is Cause.OUT_OF_MEMORY:
            return replace(result, charged_to=Budget.GROW_MEMORY)
    return _spend_budget(result, terms)


def _more_memory(result: IndexResult, terms: RetryTerms) -> int | None:
    growth = terms.retry.grow_memory
    went_silent = result.cause is Cause.UNRESPONSIVE and result.exit_code in (UNRESPONSIVE_CODE, None)
    if not growth or not (result.cause is Cause.OUT_OF_MEMORY or went_silent):
        return None
    has_left_spot = result.usage.preemptions > terms.retry.preemptions
    on_offer = terms.most_memory_off_spot_mib if has_left_spot else terms.most_memory_mib
    wanted = terms.memory_mib + terms.memory_mib * growth.percent // 100
    larger = min(wanted, growth.max_mib, on_offer or growth.max_mib)
    return larger if larger > terms.memory_mib else None


def _spend_budget(result: IndexResult, terms: RetryTerms) -> IndexResult:
    budget = _BUDGET_OF_CAUSE.get(result.cause, Budget.FAILURES)
    result = replace(result, usage=result.usage.plus_one(budget), charged_to=budget)
    allowed = Usage.allowed_by(terms.retry).of(budget)
    if result.usage.of(budget) <= allowed or (budget is Budget.PREEMPTIONS and terms.can_leave_spot):
        return result
    spent = f"That was attempt {terms.attempt_number}, and retry.{budget} ({allowed}) allows no more."
    was_silent = result.cause is Cause.UNRESPONSIVE and result.before_start
    remedy = _SILENT_VM_REMEDY if was_silent else _REMEDIES.get(result.cause)
    message = " ".join(filter(None, (result.message, spent, remedy, SEE_LOGS)))
    return replace(result, verdict=Verdict(reason=Reason.RETRIES_EXHAUSTED, message=message))


def matching_rule(retry: Retry, exit_code: int | None) -> tuple[int, Treatment] | None:
    """The position and treatment of the first entry of `retry.exitCodes` that has this code."""
    matches = ((i, rule.treat_as) for i, rule in enumerate(retry.exit_codes) if exit_code in rule.codes)
    return next(matches, None)


def codes_batch_must_not_retry(retry: Retry) -> list[int]:
    """Those with a rule of the user's, and those that call for more memory."""
    ruled = {code for rule in retry.exit_codes for code in rule.codes}
    return sorted(ruled | {SIGKILL, UNRESPONSIVE_CODE} if retry.grow_memory else ruled)


def is_task_failure(found: Diagnosis, retry: Retry) -> bool:
    """As opposed to a job that failed for want of a machine, which costs no budget."""
    if found.cause in (Cause.QUOTA_EXCEEDED, Cause.CAPACITY_EXHAUSTED, Cause.MISCONFIGURED):
        return False
    return found.cause is not Cause.UNKNOWN or found.task_ran or matching_rule(retry, found.exit_code) is not None


def describe_charge(budget: Budget | None, usage: Usage, retry: Retry) -> str:
    if budget is None:
        return "no budget spent"
    if budget is Budget.GROW_MEMORY:
        return f"with {format_memory(usage.grown_memory_mib)} of memory"
    spent, allowed = usage.of(budget), Usage.allowed_by(retry).of(budget)
    return f"retry.{budget}: {spent} of {allowed}" if spent <= allowed else f"retry.{budget}: spent, leaving Spot"
