"""Edits one field of a real status, within what the CRD accepts, and checks what the whole controller makes of it.

`python -m tests.simulation.edits FIRST COUNT` plays many more seeds than `make test` does.
"""

import random
import sys
from collections import Counter
from functools import cache
from types import SimpleNamespace

from batchwarden.api import CRON_KIND, JOB_KIND
from batchwarden.api.crd import RESOURCES
from tests.simulation.api_server import copy
from tests.simulation.script import Script
from tests.support.arrays import by_index
from tests.support.conventions import FINAL, indexes_of, is_placeholder
from tests.support.manifests import exits

ABSENT = object()
TIMES = (
    *("0000-01-01T00:00:00Z", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z", "2026-01-01t00:00:00+99:99"),
    *("1900-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2026-01-01t00:00:00z", "4999-12-31T23:59:59Z"),
)
NUMBERS = (-(2**63), -1, 0, 1, 7, 2**31 - 1, 3 * 10**12, 2**63 - 1)
TEXTS = ("", "x", "Not a name!", "0", "0-99", "0123456789abcdef", "a/b/c", "Succeeded", "Cancelled", "1Gi")
FREE_FORM = ({"array": "x"}, {"gang": {"nodes": 3}}, {"retry": 1}, {"machines": [{"regions": 1}]}, {"timeouts": []})

SCHEMAS = {kind.kind: kind.schema()["properties"].get("status") for kind in RESOURCES}
OF_THE_JOB = {"id": "job-*"}
STOCKED_OUT = {"us-central1": {"stockouts": [{}]}, "us-east4": {}}
RETRIES = {"retry": {"failures": 2}}
# The world, and the job's spec.
JOBS = {
    "retry": ({"jobs": [exits(1, id="job-*-1")]}, RETRIES),
    "failure": ({"jobs": [exits(1, **OF_THE_JOB)]}, {"runId": "a"}),
    "failover": ({"regions": STOCKED_OUT}, {"timeouts": {"candidate": "1m"}}),
    "deadline": ({"jobs": [exits(0, "never", **OF_THE_JOB)]}, {"timeouts": {"total": "4m"}}),
    "array": ({"jobs": [by_index("2", 1, 0)]}, RETRIES | {"array": {"count": 4}}),
    "gang": ({"jobs": [exits(1, id="job-*-1")]}, RETRIES | {"gang": {"nodes": 2}}),
}


class EditedScript(Script):
    """The promises rest on statuses that the operator wrote, so here they only collect its errors."""

    def __init__(self, world=None):
        super().__init__(world, poll=60)
        self.errors = []
        self.promises = SimpleNamespace(
            **dict.fromkeys(("check", "note_object", "note_leader", "note_call"), lambda *_, **__: None),
            note_error=self.errors.append,
            require=lambda promise, holds, story: holds or self.errors.append(story),
        )

    def edit(self, name, path, value, kind=JOB_KIND):
        body = self.api.get("ml", name, kind)
        self.api.write_status(body, edited(body["status"], path, value))

    def work_of(self, name):
        """Its Batch jobs that were to run the task."""
        records = (record for record in self.cloud.history() if not is_placeholder(record))
        return [record for record in records if record.request.job.labels["batchwarden-name"] == name]


def edited(status, path, value):
    root = holder = {"status": copy(status)}
    *parents, last = "status", *path
    for key in parents:
        holder = holder[key]
    if value is ABSENT:
        del holder[last]
    else:
        holder[last] = value
    return root.get("status", {"observedGeneration": -1, "reason": "NotObserved"})


def values_for(schema, rng):
    if "enum" in schema:
        return schema["enum"]
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return FREE_FORM
    if schema["type"] == "object":
        fields = schema.get("properties", {})
        return [{key: rng.choice(values_for(fields[key], rng)) for key in schema.get("required", ())}]
    if schema["type"] == "array":
        return [[], [rng.choice(values_for(schema["items"], rng))]]
    if schema["type"] == "string":
        return TIMES if schema.get("format") == "date-time" else TEXTS
    return (True, False) if schema["type"] == "boolean" else NUMBERS


def fields_of(value, schema, path=(), is_required=False):
    """Every field that the value has, or could be given."""
    yield path, schema, value is not ABSENT and not is_required
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from fields_of(item, schema["items"], (*path, position))
    elif isinstance(value, dict):
        for key, field in schema.get("properties", {}).items():
            yield from fields_of(value.get(key, ABSENT), field, (*path, key), key in schema.get("required", ()))


def random_edit(status, kind, rng):
    path, schema, can_go = rng.choice(list(fields_of(status, SCHEMAS[kind])))
    return path, ABSENT if can_go and rng.random() < 0.25 else rng.choice(values_for(schema, rng))


def start(sim, name):
    """Returns the list that each of the job's statuses is added to."""
    statuses = []
    sim.api.watchers.append(lambda body, _: body["metadata"]["name"] == "job" and statuses.append(body["status"]))
    sim.set_class("us-central1", "us-east4", limits={"activeJobs": 5}, defaults={"retry": {"hostErrors": 2}})
    sim.apply("job", **JOBS[name][1])
    return statuses


@cache
def undisturbed(name):
    with EditedScript(JOBS[name][0]) as sim:
        statuses = start(sim, name)
        sim.finish("job")
        return statuses


def play_job(seed):
    """Returns what was done, and what went wrong."""
    rng = random.Random(seed)
    name, sequel = rng.choice(list(JOBS)), rng.choice(["nothing", "nothing", "restart", "delete", "delete with class"])
    writes = min(rng.randint(2, len(undisturbed(name)) + 2), len(undisturbed(name)))
    with EditedScript(JOBS[name][0]) as sim:
        statuses = start(sim, name)
        sim.run(3600, lambda: len(statuses) >= writes)
        before, work_before = sim.status("job"), len(sim.work_of("job"))
        path, value = random_edit(before, JOB_KIND, rng)
        story = f"{name}, {before['reason']}: {path} = {'absent' if value is ABSENT else repr(value)}, then {sequel}"
        if sequel == "restart":
            sim.crash(sim.leader)
        sim.edit("job", path, value)
        sim.apply("bystander")
        sim.apply("dependant", dependsOn=[{"name": "job"}])
        sim.run(3600, lambda: sim.status("bystander").get("phase") in FINAL)
        faults = [] if sim.status("bystander")["reason"] == "Succeeded" else ["another job is held up"]
        if "delete" not in sequel:
            sim.run(1800, lambda: sim.status("job").get("phase") in FINAL)
            faults += _faults_of_the_result(sim, before)
        if sequel == "delete with class":
            sim.api.delete(sim.api.classes[None, "ml"])
            sim.run(5)
        sim.api.delete(sim.api.get("ml", "job"))
        if not sim.run(1800, lambda: ("ml", "job") not in sim.api.jobs):
            faults.append("it can't be deleted")
        if not sim.run(1800, lambda: all(record.ended_at for record in sim.work_of("job"))):
            faults.append("a Batch job leaks")
        work = sim.work_of("job")
        if _repeats_a_success(sim, work) or (before["phase"] in FINAL and len(work) > work_before):
            faults.append("finished work ran again")
        return story, faults + [error for error in sim.errors if "will be rebuilt" not in error]


def _faults_of_the_result(sim, before):
    status = sim.status("job")
    if status.get("phase") not in FINAL and not (status["reason"] and status.get("deadline")):
        yield f"it neither ends nor shows a deadline: {status['reason']}"
    if before["phase"] in FINAL and status.get("phase") != before["phase"]:
        yield f"its result has changed: {status['message']}"
    if status.get("phase") == "Succeeded":
        sim.run(1800, lambda: sim.status("dependant").get("phase") in FINAL)
        if sim.status("dependant")["reason"] != "Succeeded":
            yield f"its dependant is {sim.status('dependant')['reason']}"


def _repeats_a_success(sim, work):
    if any(map(indexes_of, work)):
        return sum(record.task_successes for record in work) > JOBS["array"][1]["array"]["count"]
    return any(record.task_successes for record in work[:-1])


def play_schedule(seed):
    rng = random.Random(seed)
    with EditedScript() as sim:
        sim.set_class()
        sim.apply_cron("cron", "*/5 * * * *", concurrencyPolicy="Forbid")
        sim.run(rng.uniform(305, 590))
        kind = rng.choice([CRON_KIND, JOB_KIND])
        name = "cron" if kind == CRON_KIND else max(sim.api.jobs)[1]
        path, value = random_edit(sim.api.get("ml", name, kind)["status"], kind, rng)
        sim.edit(name, path, value, kind)
        sim.run(1190 - sim.agenda.now)
        runs = Counter(
            record.request.job.labels["batchwarden-name"] for record in sim.cloud.history() if record.task_successes
        )
        faults = ["a time ran twice"] if max(runs.values(), default=0) > 1 else []
        if sim.status(max(sim.api.jobs)[1])["reason"] != "Succeeded" or len(runs) < 2:
            faults.append(f"the schedule is held up: {sim.api.get('ml', 'cron', CRON_KIND)['status']['message']}")
        story = f"{kind} of a schedule: {path} = {'absent' if value is ABSENT else repr(value)}"
        return story, faults + [error for error in sim.errors if "will be rebuilt" not in error]


def failures(seeds):
    for seed in seeds:
        story, faults = (play_job if seed % 5 else play_schedule)(seed)
        if faults:
            yield f"seed {seed}: {story}: {'; '.join(dict.fromkeys(faults))}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for failure in failures(range(first, first + count)):
        print(failure, flush=True)
