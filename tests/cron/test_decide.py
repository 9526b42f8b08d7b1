"""The real decisions against a small model of the API server, on virtual time."""

import itertools
import random
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest

from batchwarden.api import CANCEL_ANNOTATION, CRON_KIND, HELD_ANNOTATION
from batchwarden.api.cron import CronReason
from batchwarden.policy.cron.actions import Adopt, Answer, Create, Delete
from batchwarden.policy.cron.children import Child, child_manifest, child_name, is_held
from batchwarden.policy.cron.decide import decide
from batchwarden.policy.cron.earlier_jobs import Found
from batchwarden.policy.cron.ownership import belongs_to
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
        while isinstance(decision := decide(cron, list(jobs.values()), now, answer, found=Found()), Create):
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
        job = self.jobs.get(name)
        if not job or job["metadata"]["resourceVersion"] != action.job["metadata"]["resourceVersion"]:
            return
        self.writes += 1
        if isinstance(action, Delete):
            assert job not in self.running(), "a running job was deleted"
            del self.jobs[name]
        elif isinstance(action, Adopt):
            self.touch(job)["metadata"]["ownerReferences"] = action.owners
            job["metadata"]["annotations"].pop(HELD_ANNOTATION, None)
        elif action.value:
            self.touch(job)["metadata"]["annotations"][action.key] = action.value
        else:
            del self.touch(job)["metadata"]["annotations"][action.key]

    def start_jobs(self):
        for job in self.jobs.values():
            if "status" not in job and not is_held(job) and belongs_to(job, self.cron):
                assert self.cron["spec"].get("concurrencyPolicy", "Allow") == "Allow" or not self.running(), "overlap"
                self.touch(job)["status"] = {"observedGeneration": 1, "phase": "Running", "run": job["metadata"]["uid"]}
                job["status"] |= {"reason": "Running", "startTime": timestamp(self.now)}
                self.runs.append(Child(job).time)

    def running(self):
        return [job for job in self.jobs.values() if job.get("status", {}).get("phase") == "Running"]

    def finish(self, phase="Succeeded", job=None):
        job = self.touch(job or self.running()[0])
        job["status"] |= {
            "phase": phase,
            "reason": phase,
            "completionTime": timestamp(self.now),
            "message": f"{phase}.",
        }

    def restore(self, *, status, label=True):
        """As Velero does it, which brings back the statuses only if asked."""
        for body in (self.cron, *self.jobs.values()):
            metadata = self.born(body)["metadata"]
            metadata.pop("ownerReferences", None)
            if label:
                metadata.setdefault("labels", {})["velero.io/restore-name"] = "monday"
            if not status:
                body.pop("status", None)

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


@pytest.mark.parametrize(
    ("spec", "phase", "reason", "shown", "condition"),
    [
        (FORBID, "Running", "Running", "Running", "Ready"),
        (FORBID, "Waiting", "QuotaExceeded", "QuotaExceeded", "Ready"),
        (FORBID, "Pending", "DependencyNotFound", "DependencyNotFound", "Stalled"),
        (FORBID, "Suspended", "Suspended", "Suspended", "Stalled"),
        (FORBID | DEADLINE, "Running", "Running", "Running", "Ready"),
        (FORBID | DEADLINE, "Pending", "DependencyNotFound", "DependencyNotFound", "Stalled"),
        (REPLACE, "Pending", "DependencyNotFound", "DependencyNotFound", "Ready"),
        (REPLACE, "Stopping", "Cancelled", "Stopping", "Ready"),
        (REPLACE, "Stopping", "StopUnconfirmed", "StopUnconfirmed", "Stalled"),
    ],
)
def test_a_schedule_that_is_held_up_says_by_what(spec, phase, reason, shown, condition):
    world = World(**spec)
    world.settle("01:00")
    (job,) = world.jobs.values()
    job["status"] |= {"phase": phase, "reason": reason, "message": "Mend this."}
    assert "heldUpBy" not in world.settle("01:30")
    for status in (world.settle("02:00"), world.settle("02:30")):
        assert (status["heldUpBy"], holding(status)) == (f"cron-29671260 ({shown})", [condition])
        assert status["heldUpBy"] in status["message"]
        assert ("Mend this." in status["message"]) == (condition == "Stalled")
    world.finish("Failed", job)
    status = world.settle()
    assert (status.get("heldUpBy"), holding(status)) == (None, ["Ready"])


@pytest.mark.parametrize(("spec", "reason"), [(FORBID, "WaitingForPrevious"), (REPLACE, "Replacing")])
@pytest.mark.parametrize(("status", "label"), [(True, True), (False, True), (True, False)])
def test_a_restored_schedule_goes_on_with_its_restored_jobs(spec, reason, status, label):
    world = World(successfulJobsHistoryLimit=1, **spec)
    world.play(["01:00", "Succeeded", "02:00", "~02:30"])
    statuses = {name: job["status"] for name, job in world.jobs.items()}
    world.restore(status=status, label=label)
    for name, job in world.jobs.items():  # each takes up its run
        job["status"] = statuses[name]
    assert (world.settle()["activeCount"], world.settle("03:00")["reason"]) == (1, reason)
    owners = [owner["uid"] for job in world.jobs.values() for owner in job["metadata"]["ownerReferences"]]
    assert owners == [world.cron["metadata"]["uid"]] * 2
    world.play(["Succeeded", "03:10"])
    assert [time.hour for time in world.runs] == [1, 2, 3]
    assert sorted(Child(job).time.hour for job in world.jobs.values()) == [2, 3]


def test_a_restored_job_is_not_deleted_to_make_way_before_it_has_found_its_run():
    world = World(**REPLACE)
    world.play(["01:00", "~01:59"])
    world.restore(status=False)
    decision = decide(world.cron, list(world.jobs.values()), at("02:00"), found=Found())
    decision = decide(world.cron, list(world.jobs.values()), at("02:00"), Answer(decision), found=Found())
    assert (decision.status.reason, [type(action) for action in decision.actions]) == ("Replacing", [Adopt])


@pytest.mark.parametrize(("arrives", "hours"), [(True, [1]), (False, [1, 2])])
def test_a_schedule_that_is_restored_before_its_live_job_waits_a_moment_for_it(arrives, hours):
    world = World(**FORBID)
    world.play(["01:00", "~02:30"])
    world.restore(status=True)
    late, world.jobs = world.jobs, {}
    assert (world.settle()["reason"], world.jobs) == ("WaitingForPrevious", {})
    assert world.decision.wake_at == at("02:30") + timedelta(seconds=30)
    world.jobs = late if arrives else {}
    world.settle("02:31")
    assert [time.hour for time in world.runs] == hours


@pytest.mark.parametrize("kind", ["orphaned", "being orphaned", "copy", "another's", "unlabelled"])
def test_a_job_that_only_looks_restored_is_left_alone(kind):
    world = World(successfulJobsHistoryLimit=1)
    world.play(["01:00", "Succeeded", "01:10"])
    (job,) = world.jobs.values()
    metadata = job["metadata"]
    if kind == "orphaned":
        del metadata["ownerReferences"], world.born(world.cron)["status"]
    else:
        world.restore(status=True)
    if kind == "being orphaned":
        world.cron["metadata"]["deletionTimestamp"] = timestamp(world.now)
    elif kind == "copy":
        metadata["name"] = "copy-29671260"
    elif kind == "another's":
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "uid": "other", "controller": True}]
    elif kind == "unlabelled":
        del metadata["labels"]["batchwarden.dev/cronbatchjob"]
    world.play([{"successfulJobsHistoryLimit": 0}, "01:20"])
    assert (world.decision.actions, list(world.jobs.values())) == ([], [job])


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


def test_a_schedule_over_the_size_limit_says_so_and_creates_nothing():
    world = World(jobTemplate={"spec": job_spec(array={"count": 100_000})})
    world.cron["metadata"]["annotations"] = {"note": "&" * 90_000}
    decision = decide(world.cron, [], at("01:00"), found=Found())
    assert (decision.status.reason, decision.actions) == (CronReason.INVALID_SPEC, [])
    assert "the limit for an array of 100,000 is 510,720" in decision.status.message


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
