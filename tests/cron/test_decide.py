"""The real decisions against a small model of the API server, on virtual time."""

import itertools
import random
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest

from batchwarden.api import CANCEL_ANNOTATION, CRON_KIND
from batchwarden.api.cron import CronReason
from batchwarden.policy.cron.actions import Answer, Create, Delete
from batchwarden.policy.cron.children import Child, belongs_to, child_manifest, child_name, is_held
from batchwarden.policy.cron.decide import decide
from batchwarden.policy.deadlines import timestamp
from tests.support.manifests import job_spec, manifest

MIDNIGHT = datetime(2026, 6, 1, tzinfo=UTC)


def at(clock):
    hours, minutes = map(int, clock.split(":"))
    return MIDNIGHT + timedelta(hours=hours, minutes=minutes)


class World:
    """An hourly CronBatchJob, created at 00:10."""

    def __init__(self, **spec):
        self.now, self.numbers, self.refusal = at("00:10"), itertools.count(1), None
        spec = {"schedule": "@hourly", "jobTemplate": {"spec": job_spec()}} | spec
        self.cron = self.born(manifest(CRON_KIND, "cron", spec, namespace="ml"))
        self.jobs, self.runs, self.events, self.writes = {}, [], [], 0

    def born(self, body):
        body["metadata"] |= {"uid": f"u{next(self.numbers)}", "generation": 1, "creationTimestamp": timestamp(self.now)}
        return self.touch(body)

    def touch(self, body):
        body["metadata"]["resourceVersion"] = next(self.numbers)
        return body

    def edit(self, **spec):
        self.cron["spec"] |= spec
        self.touch(self.cron)["metadata"]["generation"] += 1

    def reconcile(self):
        """Pauses before each request, where it may be overtaken or killed."""
        cron = deepcopy(self.cron)
        yield
        jobs, now, answer = deepcopy(self.jobs), self.now, None
        while isinstance(decision := decide(cron, list(jobs.values()), now, answer), Create):
            yield
            answer = self.create(decision, jobs)
        self.decision = decision
        if decision.status.to_json() != cron.get("status"):
            yield
            if cron["metadata"] != self.cron["metadata"]:
                return
            self.touch(self.cron)["status"] = decision.status.to_json()
            self.events += [announcement.reason for announcement in decision.events]
            self.writes += 1
        for action in decision.actions:
            yield
            self.act(action)

    def create(self, create, jobs):
        name = create.manifest["metadata"]["name"]
        if self.refusal:
            return Answer(create, self.refusal, "no room")
        if name not in self.jobs and not create.dry_run:
            self.jobs[name] = self.born(deepcopy(create.manifest))
        if name in self.jobs:
            jobs[name] = deepcopy(self.jobs[name])
        return Answer(create, None if name not in jobs or belongs_to(jobs[name], self.cron) else CronReason.NAME_TAKEN)

    def act(self, action):
        name = action.job["metadata"]["name"]
        if (job := self.jobs.get(name)) != action.job:
            return
        self.writes += 1
        if isinstance(action, Delete):
            assert job not in self.running(), "a running job was deleted"
            del self.jobs[name]
        elif action.value:
            self.touch(job)["metadata"]["annotations"][action.key] = action.value
        else:
            del self.touch(job)["metadata"]["annotations"][action.key]

    def start_jobs(self):
        for job in self.jobs.values():
            if "status" not in job and not is_held(job) and belongs_to(job, self.cron):
                assert self.cron["spec"].get("concurrencyPolicy", "Allow") == "Allow" or not self.running(), "overlap"
                self.touch(job)["status"] = {"observedGeneration": 1, "phase": "Running", "run": job["metadata"]["uid"]}
                self.runs.append(Child(job).time)

    def running(self):
        return [job for job in self.jobs.values() if job.get("status", {}).get("phase") == "Running"]

    def finish(self, phase="Succeeded", job=None):
        job = self.touch(job or self.running()[0])
        job["status"] |= {"phase": phase, "completionTime": timestamp(self.now), "message": f"{phase}."}

    def settle(self, clock=None):
        self.now = at(clock) if clock else self.now
        for _ in range(6):
            writes = self.writes
            list(self.reconcile())
            self.start_jobs()
            if writes == self.writes:
                return self.cron["status"]
        raise AssertionError("it never stops writing")

    def play(self, script):
        """A time wakes the operator then; `~time` only moves the clock; a dict is an edit; a phase ends a job."""
        for step in script:
            if isinstance(step, dict):
                self.edit(**step)
            elif step.startswith("~"):
                self.now = at(step[1:])
            elif ":" in step:
                self.settle(step)
            else:
                self.finish(step)
        return self.cron["status"]


def holding(status):
    return [condition["type"] for condition in status["conditions"] if condition["status"] == "True"]


FORBID, REPLACE = {"concurrencyPolicy": "Forbid"}, {"concurrencyPolicy": "Replace"}
DEADLINE = {"startingDeadline": "10m"}
NEW_TEMPLATE = {"jobTemplate": {"spec": job_spec(task={"script": "echo new"})}}


@pytest.mark.parametrize(
    ("spec", "script", "runs", "reason"),
    [
        ({}, ["00:10", "00:59"], "", "Scheduled"),
        ({}, ["00:10", "01:00", "01:01", "02:00"], "01:00 02:00", "Scheduled"),
        ({}, ["01:30"], "01:00", "Scheduled"),  # created while the operator was down
        ({}, ["00:10", "9000:30"], "9000:00", "Scheduled"),
        ({}, ["01:00", "00:30", "01:00"], "01:00", "Scheduled"),  # the clock is set back
        (DEADLINE, ["00:10", "01:10"], "01:00", "Scheduled"),
        (DEADLINE, ["00:10", "01:11", "02:00"], "02:00", "Scheduled"),
        (DEADLINE, ["01:11", {"startingDeadline": "5h"}, "01:12"], "", "Scheduled"),
        (FORBID, ["01:00", "02:00"], "01:00", "WaitingForPrevious"),
        (FORBID, ["01:00", "02:00", "03:00", "Failed", "03:20"], "01:00 03:00", "Scheduled"),
        (FORBID | DEADLINE, ["01:00", "02:00", "Succeeded", "02:11"], "01:00", "Scheduled"),
        (FORBID, ["01:00", "02:00", {"concurrencyPolicy": "Allow"}, "02:01"], "01:00 02:00", "Scheduled"),
        (REPLACE, ["01:00", "02:00"], "01:00", "Replacing"),
        (REPLACE | DEADLINE, ["01:00", "02:00", "02:20", "Cancelled", "02:30"], "01:00 02:00", "Scheduled"),
        ({"suspend": True}, ["00:10", "01:00"], "", "Suspended"),
        ({"suspend": True}, ["00:10", "~01:30", {"suspend": False}, "01:30", "02:00"], "02:00", "Scheduled"),
        ({"suspend": True}, ["~01:30", {"suspend": False}, "01:30"], "", "Scheduled"),
        (
            {"schedule": "@daily"},
            ["00:10", "~05:30", {"schedule": "0 5,6 * * *"}, "05:30", "06:00"],
            "06:00",
            "Scheduled",
        ),
        ({"schedule": "0 6 * * *"}, ["00:10", "~05:00", {"timeZone": "Europe/Paris"}, "05:00"], "", "Scheduled"),
        ({}, ["00:10", {"schedule": "0 1,2 * * *"}, "01:05"], "01:00", "Scheduled"),  # owed under both
        ({}, ["00:10", NEW_TEMPLATE, "01:05"], "01:00", "Scheduled"),
        ({}, ["00:10", {"timeZone": "Mars"}, "00:20", "01:00"], "", "InvalidSpec"),
        ({}, ["00:10", {"timeZone": "Mars"}, "00:20", {"timeZone": "UTC"}, "01:30"], "", "Scheduled"),
        ({"schedule": "* 2 * 3 0L", "timeZone": "Europe/Paris"}, ["00:10"], "", "InvalidSpec"),  # always skipped
        ({"jobTemplate": {"spec": job_spec(gpus=8)}}, ["01:00"], "", "InvalidSpec"),
        ({"jobTemplate": {"spec": job_spec(array={"count": 3, "indexes": "7"})}}, ["01:00"], "", "InvalidSpec"),
    ],
)
def test_which_times_run(spec, script, runs, reason):
    world = World(**spec)
    status = world.play(script)
    assert (world.runs, status["reason"]) == ([at(clock) for clock in runs.split()], reason)
    assert holding(status) == ["Stalled" if reason == "InvalidSpec" else "Ready"]


def test_events_mark_transitions_and_the_operator_wakes_for_each_deadline():
    world = World(**FORBID, **DEADLINE)
    world.play(["00:10", "00:20", "01:00", "01:30", "02:00", "02:05"])
    assert world.decision.wake_at == at("02:10") + timedelta(seconds=1)
    status = world.play(["02:11", "02:12", "Failed", "02:30", "02:40"])
    assert world.events == ["Scheduled", "JobCreated", "WaitingForPrevious", "MissedSchedule", "JobFailed"]
    assert (world.decision.wake_at, world.writes) == (at("03:00"), 6)
    assert (status["lastMissedTime"], status["nextScheduleTime"]) == (timestamp(at("02:00")), timestamp(at("03:00")))


def test_history_keeps_the_newest_of_each_kind_and_all_that_run():
    world = World(successfulJobsHistoryLimit=2)
    for hour, phase in enumerate([None, "Succeeded", "Failed", "Succeeded", "Cancelled", "Succeeded"], 1):
        world.settle(f"{hour}:00")
        if phase:
            world.finish(phase, world.running()[-1])
    status = world.settle()
    assert sorted(Child(job).time.hour for job in world.jobs.values()) == [1, 4, 5, 6]
    assert (status["lastSuccessfulTime"], status["activeCount"]) == (timestamp(at("06:00")), 1)


def test_a_success_counts_even_if_its_job_was_deleted_unseen():
    world = World()
    world.play(["01:00", "~01:20", "Succeeded"])
    decision = decide(world.cron, [], world.now, departed=list(world.jobs.values()))
    assert (decision.status.last_successful_time, decision.status.active) == (at("01:20"), [])
    assert [announcement.reason for announcement in decision.events] == ["JobSucceeded"]


@pytest.mark.parametrize(("refusal", "condition"), [("JobRefused", "Stalled"), ("CreateFailed", "Reconciling")])
def test_a_refusal_shows_at_once_cancels_nothing_and_is_tried_again(refusal, condition):
    world = World(**REPLACE)
    world.settle("01:00")
    world.refusal = CronReason(refusal)
    for status in (world.play([NEW_TEMPLATE, "01:10"]), world.settle("02:00")):
        assert (status["reason"], holding(status), world.decision.retry) == (refusal, [condition], True)
        assert "no room" in status["message"]
    assert CANCEL_ANNOTATION not in world.running()[0]["metadata"]["annotations"]
    world.refusal = None
    world.play(["02:01", "Cancelled", "02:02"])
    assert (world.runs, world.events.count(refusal)) == ([at("01:00"), at("02:00")], 1)


def test_a_stranger_with_a_childs_name_is_left_alone():
    world = World(successfulJobsHistoryLimit=0)
    name = child_name(world.cron, at("01:00"))
    world.jobs[name] = world.born(manifest("BatchJob", name, job_spec()))
    stranger = deepcopy(world.jobs[name])
    assert (world.settle("01:00")["reason"], world.cron["status"]["active"]) == ("NameTaken", [])
    assert (world.settle("02:00")["reason"], world.runs, world.jobs[name]) == ("Scheduled", [at("02:00")], stranger)


def test_a_job_left_held_by_a_crash_is_made_again_from_an_edited_template():
    world = World()
    world.play(["00:10", "~01:00"])
    list(itertools.islice(world.reconcile(), 3))
    assert [is_held(job) for job in world.jobs.values()] == [True]
    world.play([NEW_TEMPLATE, "01:01"])
    assert [job["spec"]["task"]["script"] for job in world.running()] == ["echo new"]


def test_a_lost_status_does_not_replace_the_job_of_the_same_time():
    world = World(**REPLACE)
    world.settle("01:00")
    del world.cron["status"]
    assert (world.settle("01:30")["reason"], world.cron["status"]["activeCount"]) == ("Scheduled", 1)


def test_a_child_is_the_template_as_written_less_the_marks_of_gitops():
    tracked = {"argocd.argoproj.io/tracking-id": "x", "meta.helm.sh/release-name": "x", "note": "kept"}
    labels = {"app.kubernetes.io/instance": "x", "kustomize.toolkit.fluxcd.io/name": "x", "team": "render"}
    spec = job_spec(task={"script": "true", "memory": "1.5G", "env": [{"name": "A"}]}, fieldToCome=[1])
    cron = World(jobTemplate={"metadata": {"labels": labels, "annotations": tracked}, "spec": deepcopy(spec)}).cron
    child = child_manifest(cron, at("01:00"))
    assert cron["spec"]["jobTemplate"]["spec"] == spec
    spec["task"]["env"].append({"name": "SCHEDULED_TIME", "value": "2026-06-01T01:00:00Z"})
    assert (child["spec"], child["metadata"]["name"]) == (spec, "cron-29671260")
    assert child["metadata"]["labels"] == {"team": "render", "batchwarden.dev/cronbatchjob": "cron"}
    assert child["metadata"]["annotations"] == {
        "note": "kept",
        "batchwarden.dev/scheduled-time": "2026-06-01T01:00:00Z",
        "batchwarden.dev/held": "1",
    }


@pytest.mark.parametrize("policy", ["Allow", "Forbid", "Replace"])
def test_no_time_runs_twice_whatever_crashes_stalls_or_is_deleted(policy):
    """The world itself checks that runs never overlap, and that no running job is deleted."""
    runs = 0
    for seed in range(10):
        chance = random.Random(seed)
        limits = {f"{kind}JobsHistoryLimit": chance.choice([0, 1]) for kind in ("successful", "failed")}
        world = World(concurrencyPolicy=policy, **limits, **chance.choice([{}, {"startingDeadline": "40m"}]))
        operators = [world.reconcile() for _ in range(3)]
        for _ in range(600):
            roll = chance.random()
            if roll < 0.75:
                (number,) = chance.choices(range(3), [20, 5, 1])
                if roll < 0.04 or next(operators[number], "done"):
                    operators[number] = world.reconcile()
            elif roll < 0.85:
                world.start_jobs()
            elif roll < 0.89:
                world.now += timedelta(minutes=chance.choice([1, 20, 60, 200]))
            elif roll < 0.95 and world.running():
                world.finish(chance.choice(["Succeeded", "Failed"]))
            elif 0.95 < roll < 0.985 and world.jobs:
                del world.jobs[chance.choice(list(world.jobs))]
            elif roll > 0.99:
                world.edit(schedule=chance.choice(["@hourly", "*/30 * * * *"]), suspend=chance.random() < 0.2)
        assert len(set(world.runs)) == len(world.runs), seed
        runs += len(world.runs)

        world.edit(schedule="@hourly", suspend=False)
        world.settle()
        world.now = (world.now + timedelta(hours=1)).replace(minute=0)
        for _ in range(2):
            for job in world.running():
                world.finish(job=job)
            world.settle()
        assert (world.runs[-1], [job for job in world.jobs.values() if is_held(job)]) == (world.now, []), seed
    assert runs > 40
