"""Whether a gang's containers get the SSH keys that its VMs share."""

import re

from batchwarden.api.job import BatchJobSpec
from batchwarden.api.status import BatchJobStatus
from batchwarden.api.task import Task

NO_KEYS = (
    "The gang's containers get no SSH keys, so mpirun and ssh can't reach the other nodes. The keys give root on the "
    "VMs, and the class allows no scripts there. If the task needs SSH, have the class's allow.hostScripts set to true."
)
_NEEDS_SSH = re.compile(r"\b(?:sshd?|scp|pdsh|mpirun|mpiexec|horovodrun|deepspeed)\b")


def keys_are_withheld(spec: BatchJobSpec, status: BatchJobStatus) -> bool:
    """With them, a container could run anything on its own VM, which is what `hostScripts: false` forbids."""
    is_barred = status.class_terms is not None and status.class_terms.host_scripts is False
    return is_barred and spec.gang is not None and spec.task.uses_containers


def names_an_ssh_program(task: Task) -> bool:
    texts = (text for step in task.resolved_steps for text in (step.script, *(step.command or ()), *(step.args or ())))
    return any(_NEEDS_SSH.search(text) for text in texts if text)
