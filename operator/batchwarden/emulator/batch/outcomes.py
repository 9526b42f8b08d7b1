"""How one try of a task ends, and whether Batch tries again."""

import math
from typing import NamedTuple

from batchwarden.emulator.batch.environment import whole_environment
from batchwarden.emulator.batch.state import JobState, Series, TaskState
from batchwarden.emulator.conditions import Conditions
from batchwarden.emulator.messages import LifecyclePolicy
from batchwarden.emulator.names import digest
from batchwarden.emulator.world import Rule

OUT_OF_MEMORY = 137
PREEMPTED = 50001
REBOOTED = 50003
TIMED_OUT = 50005
# These take the VM with them, and so every other task on it.
VM_LOST = frozenset({PREEMPTED, 50002, REBOOTED, 50004, 50006})

_SUCCESS = Rule()


class Doom(NamedTuple):
    """The loss of a VM under a real script, whose length is unknown."""

    exit_code: int
    fraction: float
    seconds: float | None = None  # on the clock, if a rule gives the time


class Fate(NamedTuple):
    exit_code: int
    seconds: float
    starts: bool = True
    doom: Doom | None = None


def fate_of_next_try(conditions: Conditions, rule: Rule | None, job: JobState, task: TaskState) -> Fate:
    world = conditions.world
    rule = rule or _SUCCESS
    series = _series(rule, job, task)
    position = conditions.outcomes_used[series] if series else task.tries
    outcome = rule.outcomes[min(position, len(rule.outcomes) - 1)]
    fate = Fate(outcome.exit_code, world.timing.run if outcome.after is None else outcome.after)
    if outcome.before_start:
        fate = Fate(outcome.exit_code, 0, starts=False)
    elif job.message.task_groups[0].task_spec.compute_resource.memory_mib < rule.needs_memory_mib:
        fate = Fate(OUT_OF_MEMORY, min(fate.seconds, world.timing.run))
    if fate.seconds > job.plan.task_time_limit:
        fate = Fate(TIMED_OUT, job.plan.task_time_limit)
    if fate.starts and job.plan.shape.provisioning == "SPOT" and world.preemption.probability:
        dice = digest(world.seed, job.name.id, task.index, task.tries)
        chance, moment = (int(digits, 16) / 16**12 for digits in (dice[:12], dice[12:24]))
        if chance < world.preemption.probability:
            span = fate.seconds if math.isfinite(fate.seconds) else world.timing.run
            return Fate(PREEMPTED, span * moment, doom=Doom(PREEMPTED, moment))
    if job.executed and outcome.exit_code in VM_LOST:
        seconds = None if outcome.after is None else conditions.scaled(outcome.after)
        fate = fate._replace(doom=Doom(outcome.exit_code, 0.5, seconds))
    if series:
        conditions.outcomes_used[series] += 1
        # An outcome that never comes can only be cut short, so that uses it up.
        task.series = None if outcome.after == math.inf else series
    return fate


def _series(rule: Rule, job: JobState, task: TaskState) -> Series | None:
    if not rule.outcomes_by:
        return None
    value = whole_environment(job.message, task.index, task.tries).get(rule.outcomes_by)
    label = job.message.labels.get(rule.outcomes_by_label) if rule.outcomes_by_label else None
    return None if value is None else Series(id(rule), label, value)


def give_back_outcome(conditions: Conditions, task: TaskState) -> None:
    """A try that was cut short leaves its outcome to the next one in its series."""
    if task.series and conditions.outcomes_used[task.series]:
        conditions.outcomes_used[task.series] -= 1


def is_retried(job: JobState, task: TaskState, exit_code: int) -> bool:
    spec = job.message.task_groups[0].task_spec
    if task.tries > spec.max_retry_count:
        return False
    if not spec.lifecycle_policies:
        return True
    policy = spec.lifecycle_policies[0]
    listed = exit_code in policy.action_condition.exit_codes
    return listed if policy.action == LifecyclePolicy.RETRY_TASK else not listed
