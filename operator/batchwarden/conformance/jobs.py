"""The jobs that the probes run. Each is a BatchJob as the operator renders it, with at most one thing then changed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, IntFlag
from typing import Any

from google.cloud import batch_v1

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.api.machine_choice import NO_RESERVATION
from batchwarden.conformance.results import NotSettled, Reason
from batchwarden.gcp.gang import LEADER_VARIABLE, SSH_FOLDER
from batchwarden.gcp.messages import RawMessage
from batchwarden.gcp.requests import create_request
from batchwarden.offline.preview import preview
from batchwarden.policy.admission.defaults import with_defaults

# Both hold the id of one `conformance` run. The first can be in a filter whether or not hyphens need quotes.
LABEL = "conformance"
HYPHENATED_LABEL = "batchwarden-conformance"

LARGE_PAGE = 500
SHORT_LIMIT_SECONDS = 30

_SMALL_MACHINE, _ITS_CPUS, _ITS_MEMORY_MIB = "e2-highcpu-2", 2, 2048
_SCRATCH = [{"scratch": {"size": "10Gi"}, "mountPath": "/scratch"}]
_SLEEP = "sleep 600"
_LONG_TEXT = 99_950


class GangFault(IntFlag):
    """Task 0 exits with `ANY` plus each that it finds."""

    NO_LEADER = 1
    OTHER_LEADER = 2
    NO_KEY = 4
    ANY = 64


# With the host's network, a container has the VM's host name. Batch's key is reported to be id_cloud_batch.
_CHECK_GANG = "; ".join(
    (
        'test "$TASK_INDEX" = 0 || exit 0',
        f"faults=0 host=$(uname -n) leader=${LEADER_VARIABLE}",
        f'test -n "$leader" || faults=$((faults + {GangFault.NO_LEADER}))',
        f'test "${{leader%%.*}}" = "${{host%%.*}}" || faults=$((faults + {GangFault.OTHER_LEADER}))',
        f'set -- {SSH_FOLDER}/id_*; test -s "$1" || faults=$((faults + {GangFault.NO_KEY}))',
        f"exit $((faults ? {GangFault.ANY} + faults : 0))",
    )
)


def _fill_memory(mib: int) -> str:
    """tail holds its whole input, since that has no newline."""
    return f"head -c {mib}M /dev/zero | tail >/dev/null"


def _fit_exactly(job: RawMessage) -> None:
    resource = job.task_groups[0].task_spec.compute_resource
    resource.cpu_milli, resource.memory_mib = _ITS_CPUS * 1000, _ITS_MEMORY_MIB


def _allow_days(days: int) -> Callable[[RawMessage], None]:
    def change(job: RawMessage) -> None:
        task = job.task_groups[0].task_spec
        task.runnables[0].timeout.CopyFrom(task.max_run_duration)  # so the job still has a limit
        task.max_run_duration.FromTimedelta(timedelta(days=days))

    return change


def _many_tasks(count: int, *, with_environments: bool) -> Callable[[RawMessage], None]:
    def change(job: RawMessage) -> None:
        group = job.task_groups[0]
        group.task_count = count
        del group.task_environments[:]
        for index in range(count if with_environments else 0):
            group.task_environments.add().variables["TASK_INDEX"] = str(index)

    return change


def _retry_once(job: RawMessage) -> None:
    job.task_groups[0].task_spec.max_retry_count = 1


def _declare_local_ssd(job: RawMessage) -> None:
    job.allocation_policy.instances[0].policy.disks.add(
        device_name="bundled", new_disk={"type_": "local-ssd", "size_gb": 375}
    )


def _move_barriers(job: RawMessage) -> None:
    """The first goes second, since it has its own probe. The last goes, so that no node waits for a failed one."""
    runnables = job.task_groups[0].task_spec.runnables
    runnables.insert(0, batch_v1.Runnable.pb()(script={"text": "true"}))
    del runnables[-1]


def _run_as_nobody(job: RawMessage) -> None:
    """As an image with a USER line would."""
    container = job.task_groups[0].task_spec.runnables[-1].container
    container.options = f"{container.options} --user 65534".strip()


@dataclass(frozen=True, eq=False)
class _Recipe:
    task: dict[str, Any] = field(default_factory=lambda: {"script": "true"})
    machine: dict[str, Any] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)
    change: Callable[[RawMessage], None] | None = None


_SHORT_LIMIT = {"timeouts": {"task": f"{SHORT_LIMIT_SECONDS}s"}}
_TIMED_OUT_STEP = {"script": _SLEEP, "timeout": "5s"}
_TWENTY_ON_A_VM = {"script": "true", "cpu": "100m", "memory": "64Mi"}
_TWENTY_AT_ONCE = {"array": {"count": 20, "parallelism": 20}} | _SHORT_LIMIT
_ARM = {"types": ["c4a-standard-1"], "architecture": "arm64"}


class ProbeJob(Enum):
    PLAIN = _Recipe()
    """The control. If Batch refuses or fails this one too, the fault is not with what another job changes."""
    CANCELLED_AT_ONCE = _Recipe()
    CANCELLED_WHILE_RUNNING = _Recipe({"script": _SLEEP})
    MANY_ENVIRONMENTS = _Recipe(_TWENTY_ON_A_VM, spec=_TWENTY_AT_ONCE, change=_many_tasks(201, with_environments=True))
    MANY_TASKS = _Recipe(_TWENTY_ON_A_VM, spec=_TWENTY_AT_ONCE, change=_many_tasks(LARGE_PAGE, with_environments=False))
    OVER_ITS_MEMORY = _Recipe({"script": _fill_memory(640), "memory": "128Mi"})
    OVER_THE_VMS_MEMORY = _Recipe(
        {"script": _fill_memory(4 * _ITS_MEMORY_MIB), "memory": "1536Mi"}, spec={"timeouts": {"task": "15m"}}
    )
    FIFTEEN_DAYS = _Recipe(change=_allow_days(15))
    EIGHT_DAYS_OF_FLEX_START = _Recipe(
        machine={"types": ["g2-standard-4"], "provisioning": "FlexStart", "gpu": {}}, change=_allow_days(8)
    )
    EXACT_FIT = _Recipe(change=_fit_exactly)
    BUNDLED_SSD = _Recipe(machine={"types": ["c3-standard-4-lssd"]}, change=_declare_local_ssd)
    THREE_TIMEOUTS = _Recipe({"script": _SLEEP}, spec={"array": {"count": 3, "parallelism": 1}} | _SHORT_LIMIT)
    RETRIED_TIMEOUT = _Recipe({"script": _SLEEP}, spec=_SHORT_LIMIT, change=_retry_once)
    # Its task lasts 25 s less than SHORT_LIMIT_SECONDS if the second step is skipped, and 25 s more if not.
    ALWAYS_RUN = _Recipe({"steps": [_TIMED_OUT_STEP, {"script": _SLEEP, "timeout": "50s", "alwaysRun": True}]})
    IGNORED_TIMEOUT = _Recipe({"steps": [_TIMED_OUT_STEP | {"ignoreFailure": True}, {"script": "true"}]})
    GANG = _Recipe(spec={"gang": {"nodes": 2}})
    CHECKED_GANG = _Recipe({"script": _CHECK_GANG}, spec={"gang": {"nodes": 2}}, change=_move_barriers)
    BIND_MOUNT = _Recipe({"steps": [{"script": "mountpoint -q /scratch || exit 1", "onVM": True}], "volumes": _SCRATCH})
    NEWLINES = _Recipe({"script": "text='a\nb\n'\ntest $(printf %s \"$text\" | wc -l) = 2"})
    LONG_COMMAND = _Recipe({"script": f"text='{'x' * _LONG_TEXT}'; test ${{#text}} = {_LONG_TEXT}"})
    NOT_ROOT = _Recipe({"script": "touch /scratch/file", "volumes": _SCRATCH}, change=_run_as_nobody)
    ARM_CONTAINER = _Recipe(machine=_ARM)
    """Batch chooses the boot image."""
    ARM_CONTAINER_AND_SCRIPT = _Recipe({"steps": [{"script": "true"}, {"script": "true", "onVM": True}]}, _ARM)
    """The operator names the boot image."""


Requests = dict[ProbeJob, batch_v1.CreateJobRequest | NotSettled]


def render_all(class_name: str, job_class: BatchJobClassSpec, image: str, run: str) -> Requests:
    """The class's `allow` and `hold` apply. Its namespaces and defaults are about tenants' jobs, and don't."""
    terms = job_class.model_copy(update={"namespaces": ["*"], "defaults": type(job_class.defaults)()})
    return {job: _render(job, class_name, terms, image, run) for job in ProbeJob}


def _render(
    job: ProbeJob, class_name: str, job_class: BatchJobClassSpec, image: str, run: str
) -> batch_v1.CreateJobRequest | NotSettled:
    recipe: _Recipe = job.value
    machine = {"types": [_SMALL_MACHINE], "regions": [job_class.regions[0].name], "reservation": NO_RESERVATION}
    spec = {
        "className": class_name,
        "task": {"image": image, "memory": "512Mi"} | recipe.task,
        "machines": [machine | recipe.machine],
        "retry": {"preemptions": 0, "hostErrors": 0, "failures": 0},
        "timeouts": {"task": "3m"},
    }
    body = {"metadata": {"name": LABEL}, "spec": with_defaults(recipe.spec, spec)}
    seen = preview(body, "default", {class_name: job_class})
    if not seen.create:
        return NotSettled(Reason.CLASS_FORBIDS, seen.message)
    request = create_request(seen.job, seen.create.attempt, seen.create.settings)
    request.job_id = f"{LABEL}-{run}-{job.name.lower().replace('_', '-')}"
    raw = batch_v1.Job.pb(request.job)
    for labels in (raw.labels, raw.allocation_policy.labels):
        # Without these, no operator lists the job, so none can adopt, cancel or count it.
        for key in [key for key in labels if key.startswith("batchwarden-")]:
            del labels[key]
        labels.update({LABEL: run, HYPHENATED_LABEL: run})
    if recipe.change:
        recipe.change(raw)
    return request
