"""`dependsOn`: whether a run may have its first attempt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from batchwarden.api import Body
from batchwarden.api.base import read_time
from batchwarden.api.job import Dependency
from batchwarden.api.status import MetDependency, has_ended
from batchwarden.api.vocabulary import Phase, Reason
from batchwarden.policy.admission.classes import Obstacle
from batchwarden.policy.deadlines import timestamp
from batchwarden.policy.identity import has_current_status

MOST_NAMED = 5
_LONGEST_CYCLE_SHOWN = 20


@dataclass(frozen=True, slots=True)
class DependencyStatus:
    """What a job needs to know of one that it depends on."""

    ending: str | None = None
    """Its final reason, if its status is about its current spec."""
    run_id: str | None = None
    reruns_on_change: bool = False
    start_time: datetime | None = None
    completion_time: datetime | None = None
    """With `start_time`, set along with `ending`."""
    settles_at: datetime | None = None
    """Set in place of `ending` while an old result doesn't count yet."""

    @property
    def has_succeeded(self) -> bool:
        return self.ending == Reason.SUCCEEDED


Dependencies = Mapping[str, DependencyStatus | None]
"""By name. None for a job that doesn't exist."""


class Hindrance(Enum):
    """Why a dependency is not met."""

    MISSING = auto()
    UNFINISHED = auto()
    FAILED = auto()


def dependency_status(job: Body | None) -> DependencyStatus | None:
    if job is None:
        return None
    metadata, spec, status = job["metadata"], job["spec"], job.get("status") or {}
    is_current = has_current_status(job)
    is_final = has_ended(status)
    # A job that is cancelled by its deletion may be about to be applied again.
    if metadata.get("deletionTimestamp") and status.get("phase") != Phase.SUCCEEDED:
        return None
    result = status if is_final and is_current else {}
    return DependencyStatus(
        ending=result.get("reason"),
        run_id=spec.get("runId"),
        reruns_on_change=bool(spec.get("rerunOnChange")),
        start_time=read_time(result.get("startTime")),
        completion_time=read_time(result.get("completionTime")),
    )


def waits_for(job: Body | None) -> list[str]:
    """The names of the dependencies that a job has yet to see succeed."""
    if job is None or not job.get("spec", {}).get("dependsOn") or job["metadata"].get("deletionTimestamp"):
        return []
    status = job.get("status") or {}
    if has_ended(status) or status.get("attempts"):
        return []
    met = {other.get("name") for other in status.get("metDependencies", ())}
    return [other["name"] for other in job["spec"]["dependsOn"] if other["name"] not in met]


def run_of(wanted: Dependency, others: Dependencies) -> DependencyStatus | None:
    """None if there is no such job, or it has another `runId` than the entry names."""
    other = others.get(wanted.name)
    return other if other and wanted.run_id in (None, other.run_id) else None


def dependency_field(name: str) -> str:
    """For `status.reasonField`."""
    return f"spec.dependsOn[name={name}]"


def met_dependencies(
    depends_on: Sequence[Dependency], others: Dependencies, remembered: Sequence[MetDependency]
) -> list[MetDependency]:
    """A success that was seen earlier counts if its object has gone, or if it is of the very run that is wanted."""
    earlier = {met.name: met for met in remembered}
    found = []
    for wanted in depends_on:
        other, memory = run_of(wanted, others), earlier.get(wanted.name)
        if other and other.has_succeeded:
            found.append(MetDependency(name=wanted.name, run_id=other.run_id))
        elif memory and _still_counts(memory, wanted, other):
            found.append(memory)
    return found


def _still_counts(memory: MetDependency, wanted: Dependency, other: DependencyStatus | None) -> bool:
    return wanted.run_id in (None, memory.run_id) and (other is None or bool(wanted.run_id))


def status_to_go_by(
    wanted: Dependency, earlier: DependencyStatus | None, news: DependencyStatus | None
) -> DependencyStatus | None:
    """Keeps a success that may not be stored yet, where it would go on counting if it were."""
    was, now = (run_of(wanted, {wanted.name: each}) for each in (earlier, news))
    if not (was and was.has_succeeded) or (now and now.has_succeeded):
        return news
    # With rerunOnChange one runId has several runs, and that success may be an old one that has yet to settle.
    names_one_run = wanted.run_id and not was.reruns_on_change
    return earlier if now is None or names_one_run else news


def hindrances(
    depends_on: Sequence[Dependency], others: Dependencies, remembered: Mapping[str, MetDependency]
) -> dict[str, Hindrance]:
    """By name, for those that `met_dependencies` leaves out."""
    found = {}
    for wanted in depends_on:
        other, memory = run_of(wanted, others), remembered.get(wanted.name)
        if memory and _still_counts(memory, wanted, other):
            continue
        if other is None:
            found[wanted.name] = Hindrance.MISSING
        elif not other.has_succeeded:
            found[wanted.name] = Hindrance.FAILED if other.ending else Hindrance.UNFINISHED
    return found


def check_dependencies(
    unmet: Sequence[Dependency], others: Dependencies, cycle: Sequence[str], *, is_deleted: bool
) -> Obstacle:
    """Why the job can't start yet, or ever."""
    for wanted in unmet:
        if (other := run_of(wanted, others)) and other.ending:
            story = f"BatchJob {wanted.name}, which this one depends on, ended as {other.ending}."
            return Obstacle(
                Reason.DEPENDENCY_FAILED, f"{story} Mend it, then rerun both.", dependency_field(wanted.name)
            )

    # A cycle is not final, since it may last only while a sync applies the jobs one by one.
    if cycle:
        if len(cycle) > _LONGEST_CYCLE_SHOWN:
            cycle = [*cycle[: _LONGEST_CYCLE_SHOWN - 2], "...", cycle[-1]]
        story = f"These BatchJobs depend on each other: {' -> '.join(cycle)}. Remove one of the dependsOn entries."
        return Obstacle(Reason.DEPENDENCY_CYCLE, story)

    missing = [wanted for wanted in unmet if not run_of(wanted, others)]
    if not missing:
        waiting = Obstacle(Reason.WAITING_FOR_DEPENDENCY, f"Waiting for {_listed(unmet)} to succeed.")
        return _settling(unmet, others) or waiting
    if is_deleted:
        story = f"Cancelled because the BatchJob was deleted, and can't finish without {_listed(missing)}."
        return Obstacle(Reason.CANCELLED, story)
    return Obstacle(Reason.DEPENDENCY_NOT_FOUND, _describe_missing(missing, others))


def _describe_missing(missing: Sequence[Dependency], others: Dependencies) -> str:
    if absent := [wanted for wanted in missing if others.get(wanted.name) is None]:
        story = f"There is no BatchJob named {_listed(absent, runs=False)} in this namespace."
        return f"{story} Create it, or correct spec.dependsOn."
    story = f"Waiting for {_listed(missing)} to be applied."
    for wanted in missing[:MOST_NAMED]:
        if other := others[wanted.name]:
            story += f" {wanted.name} has {f'runId {other.run_id}' if other.run_id else 'no runId'} now."
    return f"{story} Apply that run, or correct spec.dependsOn."


def _settling(unmet: Sequence[Dependency], others: Dependencies) -> Obstacle | None:
    times = {wanted: other.settles_at for wanted in unmet if (other := others[wanted.name]) and other.settles_at}
    if not times:
        return None
    story = (
        f"The result of {_listed(list(times))} is from before this run, and a rerun may be about to be applied. "
        f"If none is, the old result counts from {timestamp(max(times.values()))}."
    )
    return Obstacle(Reason.DEPENDENCY_SETTLING, story)


def _listed(dependencies: Sequence[Dependency], *, runs: bool = True) -> str:
    names = [f"{d.name} (at runId {d.run_id})" if d.run_id and runs else d.name for d in dependencies[:MOST_NAMED]]
    more = len(dependencies) - len(names)
    return ", ".join(names) + (f" and {more} more" if more else "")
