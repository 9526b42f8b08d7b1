"""From runnables, environments and docker's options to `spec.task`."""

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from batchwarden.api.step import EnvVar, StepName
from batchwarden.api.units import MemoryMib, Timeout, format_cpu, format_duration, format_memory
from batchwarden.gcp.gang import LEADER_FILE, SAVE_LEADER
from batchwarden.gcp.scripts import written_script
from batchwarden.offline.importing.fields import Field, objection
from batchwarden.offline.importing.job import Json, SourceJob, given
from batchwarden.offline.importing.storage import Storage

_BATCH_CPU_MILLI = _BATCH_MEMORY_MIB = 2000
_PROVIDED = ("TASK_INDEX", "TASK_COUNT", "TASK_ATTEMPT")
_RENUMBERED = {
    "BATCH_TASK_INDEX": "a retry renumbers BATCH_TASK_INDEX from 0; use TASK_INDEX, which stays the same",
    "BATCH_TASK_COUNT": "in a retry, BATCH_TASK_COUNT counts only the tasks that are left; use TASK_COUNT",
    "BATCH_TASK_RETRY_ATTEMPT": "BATCH_TASK_RETRY_ATTEMPT starts again from 0 in each attempt; use TASK_ATTEMPT too",
}
_MIB = {"": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}
# Batch honours a script's #! line even if the file isn't executable.
_RUN_FILE = """#!/bin/sh
file={}
if [ "$(head -c 2 "$file")" = '#!' ]; then exec $(head -n 1 "$file" | cut -c 3-) "$file"; fi
exec /bin/sh "$file"
"""


def duration(seconds: Field) -> str | None:
    if not seconds:
        return None
    text = format_duration(timedelta(seconds=seconds.value)) if seconds.value > 0 else ""
    return text if seconds.take_as(Timeout, text) else None


@dataclass
class TaskImport:
    job: SourceJob
    is_gang: bool
    has_gpus: bool
    _memory_mib: int = _BATCH_MEMORY_MIB
    _shared_mib: int = 0

    def run(self) -> Json:
        job, resources = self.job, self.job.task["computeResource"]
        self._memory_mib = resources["memoryMib"].take(_BATCH_MEMORY_MIB)
        cpu_milli = resources["cpuMilli"].take(_BATCH_CPU_MILLI)
        storage = Storage(job, self.is_gang)
        runnables = self._without_barriers()
        if self.is_gang and runnables and runnables[0]["script"]["text"].take_if(SAVE_LEADER):
            del runnables[0]
        is_bound = len(runnables) > 1 and storage.take_our_binds(runnables[0]["script"]["text"])
        steps: list[Json] = []
        for runnable in runnables[1:] if is_bound else runnables:
            if not (program := self._program(runnable, storage)):
                runnable.leave("it has no script, and no container with an imageUri")
                continue
            steps.append(self._step(runnable, program, steps))
            for bind in runnable["container"]["volumes"]:
                storage.take_bind(bind)
            if not (runnable["container"]["volumes"] or is_bound):
                storage.take_vm_mounts()

        env = self._variables(job.task["environments"]) | self._env(job.task["environment"]) | self._common_env()
        task: Json = {"steps": steps}
        if len(steps) == 1 and steps[0].keys() <= {"image", "command", "args", "script", "env"}:
            task = steps[0]
            env |= {variable["name"]: variable for variable in task.pop("env", ())}
        return task | given(
            env=list(env.values()),
            cpu=format_cpu(cpu_milli) if cpu_milli % 1000 else cpu_milli // 1000,
            memory=format_memory(self._memory_mib),
            sharedMemory=self._shared_mib and format_memory(self._shared_mib),
            volumes=storage.volumes,
        )

    def _without_barriers(self) -> list[Field]:
        runnables = self.job.task["runnables"]
        for barrier in (runnable["barrier"] for runnable in runnables):
            (barrier["name"] or barrier).take()  # a gang has barriers anyway, and a lone task needs none
        return [runnable for runnable in runnables if not runnable["barrier"]]

    def _program(self, runnable: Field, storage: Storage) -> Json:
        script, container = runnable["script"], runnable["container"]
        if path := script["path"]:
            self.job.note(path, "the script now runs this file; if it reads BATCH_TASK_INDEX, have it read TASK_INDEX")
            return {"script": _RUN_FILE.format(shlex.quote(path.take()))}
        if not container["imageUri"]:
            return given(script=self._script(runnable, storage))
        for secret in ("username", "password"):
            container[secret].leave("images are pulled as the class's service account")
        entrypoint = self._text(container["entrypoint"])
        return given(
            image=container["imageUri"].take(),
            command=entrypoint and [entrypoint],
            args=[self._text(word) for word in container["commands"]],
        )

    def _script(self, runnable: Field, storage: Storage) -> str:
        text = self._text(runnable["script"]["text"])
        if self.job.is_ours:
            for binds in storage.our_rebinds() if runnable["alwaysRun"].value else [""]:
                if script := written_script(text, binds):
                    return script
        # Batch goes on after a failed command. A BatchJob does so only under a #! line.
        return f"#!/bin/sh\n{text}" if text and not text.startswith("#!") else text

    def _step(self, runnable: Field, program: Json, earlier: list[Json]) -> Json:
        title = runnable["displayName"]
        name = title and title.take_as(StepName, re.sub("[^A-Za-z0-9_.-]+", "-", title.value).strip("-_.")[:63])
        if name and any(step.get("name") == name for step in earlier):
            name = f"{name[:60]}-{len(earlier) + 1}"
        if name and name != title.value:
            self.job.note(title, f"the step is named {name}")
        env = self._env(runnable["environment"]) | self._docker_options(runnable["container"])
        return given(
            name=name,
            **program,
            env=list(env.values()),
            background=runnable["background"].take(),
            alwaysRun=runnable["alwaysRun"].take(),
            ignoreFailure=runnable["ignoreExitStatus"].take(),
            timeout=duration(runnable["timeout"]),
        )

    def _text(self, field: Field) -> str:
        """Takes a script, argument or value, and notes any of Batch's variables in it that a retry changes."""
        text: str = field.take("")
        for name, advice in _RENUMBERED.items():
            if name in text:
                self.job.note(field, advice)
        return text

    def _env(self, environment: Field) -> dict[str, Json]:
        environment["encryptedVariables"].leave("keep these in Secret Manager, and write env with secretManager")
        return self._variables(environment["variables"]) | self._variables(
            environment["secretVariables"], "secretManager"
        )

    def _variables(self, variables: Field, key: str = "value") -> dict[str, Json]:
        found = {}
        for name, field in variables.items():
            if self.job.is_ours and name in _PROVIDED:
                field.take()
            elif field.take_as(EnvVar, {"name": name, key: field.value}):
                found[name] = {"name": name, key: self._text(field)}
        return found

    def _common_env(self) -> dict[str, Json]:
        """The variables in `taskEnvironments` that are the same for every task."""
        tasks, found = self.job.group["taskEnvironments"], {}
        for index, task in enumerate(tasks):
            task["variables"]["TASK_INDEX"].take_if(str(index))
        for kind, key in (("variables", "value"), ("secretVariables", "secretManager")):
            for name, first in tasks[0][kind].items():
                fields = [task[kind][name] for task in tasks]
                variable = {"name": name, key: first.value}
                if all(field.value == first.value for field in fields) and not objection(EnvVar, variable):
                    found[name] = variable
                    self._text(first)
                    for field in fields:
                        field.take()
        if any(tasks.left_over()):
            tasks.leave("what differs between tasks, or can't be in task.env; have each look its own up by TASK_INDEX")
        return found

    def _docker_options(self, container: Field) -> dict[str, Json]:
        """Takes those that a BatchJob implies, and returns the variables that they set."""
        options, runnables = container["options"], self.job.task["runnables"]
        is_on_host_network = self.is_gang or any(runnable["background"] for runnable in runnables)
        implied = [("--network", "host"), ("--net", "host")] if is_on_host_network else []
        if self.is_gang:
            implied.append(("--env-file", LEADER_FILE))
        if self.has_gpus:
            implied.append(("--gpus", "all"))
        env, left = {}, []
        if container["imageUri"] and is_on_host_network and not re.search("--net(work)?[= ]+host", options.value or ""):
            self.job.note(container, "in a gang, or beside a background step, a container is on the VM's network")
        for flag, value in _flags(self._text(options)):
            name, equals, text = value.partition("=")
            if flag in ("-e", "--env") and equals and "$" not in text and not objection(EnvVar, {"name": name}):
                env[name] = {"name": name, "value": text}
            elif flag == "--shm-size" and (mib := self._shared_memory(value)):
                if self._shared_mib not in (0, mib):
                    self.job.note(options, "every container gets the largest --shm-size")
                self._shared_mib = max(self._shared_mib, mib)
            elif (flag, value) not in implied:
                left.append(flag if flag.startswith("-") else "other words")  # no values, which may be secrets
        if left:
            options.leave(
                f"a BatchJob takes no docker options, and has nothing for this use of {', '.join(dict.fromkeys(left))}"
            )
        return env

    def _shared_memory(self, size: str) -> int | None:
        match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([kmg]?)b?", size.lower())
        mib = math.ceil(float(match[1]) * _MIB[match[2]]) if match else 0
        return mib if mib <= self._memory_mib and not objection(MemoryMib, f"{mib}Mi") else None


def _flags(options: str) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(options)[::-1]
    except ValueError:
        words = [""]
    while words:
        flag, equals, value = words.pop().partition("=")
        if not equals and words and not words[-1].startswith("-"):
            value = words.pop()
        yield flag, value
