"""The variables that Batch gives a task."""

from collections.abc import Iterable

from batchwarden.emulator.messages import Message


def variables(group: Message, index: int, retry: int, runnables: Iterable[Message]) -> dict[str, str]:
    """What the given runnables see on one try. Later sources win."""
    spec = group.task_spec
    own = [group.task_environments[index]] if group.task_environments else []
    merged = dict(spec.environments)
    for environment in (spec.environment, *own, *(runnable.environment for runnable in runnables)):
        merged.update(environment.variables)
    return merged | {
        "BATCH_TASK_INDEX": str(index),
        "BATCH_TASK_COUNT": str(group.task_count),
        "BATCH_TASK_RETRY_ATTEMPT": str(retry),
    }


def whole_environment(job: Message, index: int, retry: int) -> dict[str, str]:
    """The variables of a task and of all its runnables."""
    group = job.task_groups[0]
    return variables(group, index, retry, group.task_spec.runnables)
