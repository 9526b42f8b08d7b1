"""The questions, the answers that the default emulator gives, and the asking of them all at once."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

from batchwarden.conformance import call_probes as calls
from batchwarden.conformance import task_probes as tasks
from batchwarden.conformance.call_probes import ACCEPTED
from batchwarden.conformance.jobs import ProbeJob
from batchwarden.conformance.results import NotSettled, Reason, Row
from batchwarden.conformance.runner import Runner
from batchwarden.conformance.task_probes import WORKS, YES

Probe = Callable[[Runner], Awaitable[str]]


class Question(NamedTuple):
    id: str
    text: str
    assumed: str
    probe: Probe | Mapping[str, Probe]
    """One probe, or one for each part of the question."""


_arm = partial(tasks.hardware, about=r"architecture|\barm64\b")

QUESTIONS = (
    Question("unquoted-label-key", "A filter with a hyphen in an unquoted key", ACCEPTED, calls.unquoted_label_key),
    Question("quoted-label-key", "A filter with a quoted label key", ACCEPTED, calls.quoted_label_key),
    Question("in-progress-states", "A filter with *_IN_PROGRESS states", ACCEPTED, calls.in_progress_states),
    Question("negated-state", "A filter with NOT before a state", ACCEPTED, calls.negated_state),
    Question("create-time", "A filter on createTime", ACCEPTED, calls.create_time),
    Question("all-locations", "A filter with the location -", ACCEPTED, calls.all_locations),
    Question(
        "large-pages",
        "A page size of 500",
        "served",
        {"jobs": calls.large_page_of_jobs, "tasks": calls.large_page_of_tasks},
    ),
    Question("field-mask", "A field mask on ListJobs", "ignored", calls.field_mask),
    Question(
        "task-environments",
        "More than 200 taskEnvironments",
        ACCEPTED,
        partial(calls.creation, ProbeJob.MANY_ENVIRONMENTS),
    ),
    Question(
        "max-run-duration",
        "maxRunDuration above 14 days, or 7 with Flex-start",
        ACCEPTED,
        {
            "15 days": partial(calls.creation, ProbeJob.FIFTEEN_DAYS),
            "Flex-start": partial(calls.creation, ProbeJob.EIGHT_DAYS_OF_FLEX_START, about=r"duration|\bdays\b"),
        },
    ),
    Question("exact-fit", "A task that fits its VM exactly", ACCEPTED, partial(calls.creation, ProbeJob.EXACT_FIT)),
    Question("duplicate-id", "A second CreateJob with the same id", "ALREADY_EXISTS", calls.duplicate_id),
    Question("early-cancel", "A cancel straight after CreateJob", ACCEPTED, calls.early_cancel),
    Question("second-cancel", "A cancel while another is in progress", "FAILED_PRECONDITION", calls.second_cancel),
    Question("cancel-cancelled", "A cancel of a cancelled job", ACCEPTED, calls.cancel_of_cancelled),
    Question("cancel-finished", "A cancel of a finished job", "FAILED_PRECONDITION", calls.cancel_of_finished),
    Question("interrupted-task", "The state of a task that a cancel interrupts", "FAILED", calls.interrupted_task),
    Question("siblings", "The other tasks, once one has failed for good", "they run", tasks.siblings),
    Question("memory-limit", "Is memoryMib a limit?", YES, tasks.memory_limit),
    Question("out-of-memory", "The exit code of a task that fills its VM's memory", "137", tasks.out_of_memory_code),
    Question("time-limit", "The exit code of a task at its time limit", "50005", tasks.time_limit_code),
    Question("limit-of-each-try", "Does a retry get the whole time limit again?", YES, tasks.limit_of_each_try),
    Question("always-run", "Does alwaysRun apply after a step's timeout?", YES, tasks.always_run),
    Question("ignored-timeout", "Does ignoreExitStatus cover a step's timeout?", YES, tasks.ignored_timeout),
    Question("barrier-first", "A barrier as the first runnable", WORKS, tasks.barrier_first),
    Question("env-file", "An --env-file that an earlier runnable wrote", WORKS, tasks.env_file),
    Question("first-host", "Does the hosts file start with task 0's VM?", YES, tasks.first_host),
    Question("ssh-keys", "Is a gang's SSH key in /etc/ssh?", YES, tasks.ssh_keys),
    Question(
        "bind-mount", "Using an earlier runnable's mount --bind", WORKS, partial(tasks.script, ProbeJob.BIND_MOUNT)
    ),
    Question(
        "commands",
        "Newlines, and 100 kB, in a container's command",
        WORKS,
        {
            "newlines": partial(tasks.command, ProbeJob.NEWLINES),
            "100 kB": partial(tasks.command, ProbeJob.LONG_COMMAND),
        },
    ),
    Question("non-root", "A non-root container on a scratch disk", WORKS, partial(tasks.script, ProbeJob.NOT_ROOT)),
    Question(
        "bundled-ssd",
        "A local-ssd disk on a type with bundled SSDs",
        WORKS,
        partial(tasks.hardware, ProbeJob.BUNDLED_SSD, about="local.?ssd"),
    ),
    Question(
        "arm-images",
        "Batch's boot images on an Arm VM",
        WORKS,
        {
            "default": partial(_arm, ProbeJob.ARM_CONTAINER),
            "batch-debian": partial(_arm, ProbeJob.ARM_CONTAINER_AND_SCRIPT),
        },
    ),
)


def unasked() -> dict[str, Row]:
    interrupted = NotSettled(Reason.INTERRUPTED, "The command was interrupted.")
    return {question.id: Row(question.id, question.text, question.assumed, interrupted) for question in QUESTIONS}


async def ask_all(runner: Runner, on_row: Callable[[Row], None]) -> None:
    """It leaves jobs running, so `runner.close()` must follow."""

    async def ask(question: Question) -> None:
        on_row(Row(question.id, question.text, question.assumed, await _observe(runner, question)))

    async with asyncio.TaskGroup() as group:
        for question in QUESTIONS:
            group.create_task(ask(question))


async def _observe(runner: Runner, question: Question) -> str | NotSettled:
    """One part that differs settles a question. Agreement takes every part."""
    if not isinstance(question.probe, Mapping):
        return await _try(question.probe, runner)
    async with asyncio.TaskGroup() as group:
        probing = {part: group.create_task(_try(probe, runner)) for part, probe in question.probe.items()}
    parts = {part: task.result() for part, task in probing.items()}
    differing = [
        f"{part}: {seen}" for part, seen in parts.items() if isinstance(seen, str) and seen != question.assumed
    ]
    return "; ".join(differing) or next((seen for seen in parts.values() if seen != question.assumed), question.assumed)


async def _try(probe: Probe, runner: Runner) -> str | NotSettled:
    try:
        return await probe(runner)
    except NotSettled as unsettled:
        return unsettled
