"""Many jobs go through two rebuilds of one cluster, since starts are slow. test_rebuilds.py judges what was seen."""

import json
import os
import re
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pytest
from google.cloud import batch_v1

from batchwarden.api import CANCEL_ANNOTATION, CLASS_KIND, CRON_KIND, JOB_KIND
from batchwarden.policy.cron.children import child_name
from batchwarden.policy.deadlines import timestamp
from batchwarden.sandbox.api_client import collection_path
from tests.e2e.harness import FAST, eventually, kubectl
from tests.support.conventions import FINAL, is_receipt
from tests.support.manifests import FLUX, class_spec, exits, job_spec, manifest
from tests.support.monitoring import scrape

WORLD = FAST | {"jobs": [exits(0, "50ms", id="*-succeeded-*"), exits(1, "50ms", id="*-failed-*"), exits(0, "never")]}

IN_GIT = {
    "tracked-succeeded": {},
    "tracked-failed": {},
    "tracked-live": {},
    "tracked-cancelled": {},
    "tracked-overdue": {},
    "named-cancelled": {"runId": "a"},
    "named-overdue": {"runId": "a"},
    "old-tracked-succeeded": {},
    "old-named-succeeded": {"runId": "a"},
    "reapplied-succeeded": {},
}
BACKED_UP = ("restored-succeeded", "restored-live", "late-status-succeeded", "late-status-live")
NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
TIMES = (NOW - timedelta(hours=3), NOW - timedelta(hours=2))
SCHEDULED = tuple(child_name({"metadata": {"name": "report"}}, time) for time in TIMES)
NEVER_IN_GIT = child_name({"metadata": {"name": "nightly"}}, TIMES[0])

# Each differs in its labels from a Batch job that is cancelled for having no object. None takes a label off.
STRANGERS = {
    "other-installation": {"batchwarden-installation": "other"},
    "unwatched-namespace": {"batchwarden-namespace": "unwatched"},
    "last-release": dict.fromkeys(f"batchwarden-{key}" for key in ("cluster", "object", "work", "class")),
}


class Moment(NamedTuple):
    objects: dict
    """The BatchJobs of the namespace default, by name."""
    records: list
    """The emulator's history."""

    def status(self, name):
        return self.objects[name]["status"]

    def batch_jobs(self, name, namespace="default"):
        """Those of an object's attempts."""
        wanted = {"batchwarden-name": name, "batchwarden-namespace": namespace}.items()
        return [r for r in self.records if wanted <= dict(r.request.job.labels).items() and not is_receipt(r)]


class Rebuilds:
    def __init__(self, box):
        self.box, self.plane, self.cloud = box, box.control_plane, box.emulator.cloud
        self.api, self.operator = self.plane.api, None
        self.seen = {}
        self._clock_step = box.folder / "clock-step"

    def play(self):
        self._prepare_cluster()
        self._start_operator()
        self._run_the_first_cluster()
        self._note("before")
        schedule = self.api.request("GET", f"{collection_path(CRON_KIND)}/report")

        self.operator.kill()
        self.plane.wipe()
        self._prepare_cluster()
        self._bring_back(schedule)
        self._note("rebuilt")
        self._delete_and_apply("reapplied-succeeded")
        self._note("reapplied")
        self._lose_finalizers()
        self._note("swept")
        self._step_the_clock_back()
        self._note("clock stepped")

        self._wipe_under_the_operator()
        self._note("rebuilt again")

    # The stages

    def _run_the_first_cluster(self):
        self._apply_from_git()
        for name in (*BACKED_UP, "earlier-cluster"):
            self._apply(name)
        self._run_a_schedule()
        self._settle()
        for name in ("tracked-cancelled", "named-cancelled"):
            self._patch(name, {"metadata": {"annotations": {CANCEL_ANNOTATION: self._status(name)["run"]}}})
        # The deadline is not in git, or it would pass again in the next cluster and hide a run that came back.
        for name in ("tracked-overdue", "named-overdue"):
            self._patch(name, {"spec": {"timeouts": {"total": "1s"}}})
        self._wait_for_ends(*(name for name in IN_GIT if name != "tracked-live"), SCHEDULED[0])
        self._wait_for_ends(*(name for name in BACKED_UP if name.endswith("succeeded")))
        for name in ("old-tracked-succeeded", "old-named-succeeded"):
            self._outlive_batchs_retention(name)

    def _run_a_schedule(self):
        """Its two times come due as after an outage. The first one's job ends, and the second's goes on."""
        self._run_a_time("report", TIMES[0])
        self._finish(SCHEDULED[0])
        self._run_a_time("report", TIMES[1])

    def _run_a_time(self, schedule, time):
        path = f"{collection_path(CRON_KIND)}/{schedule}"
        self._apply_schedule(schedule, time)
        self._wait(lambda: is_observed(self.api.request("GET", path)))
        outage = {"status": {"cursor": {"time": timestamp(time - timedelta(minutes=1))}}}
        self.api.request("PATCH", f"{path}/status", outage, "application/merge-patch+json")
        self._wait_until_running(child_name({"metadata": {"name": schedule}}, time))

    def _outlive_batchs_retention(self, name):
        """The status's times move back by 50 days. Then Batch forgets the attempt, as it would ten days later."""

        def earlier(match):
            return timestamp(datetime.fromisoformat(match[0]) - timedelta(days=50))

        status = json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", earlier, json.dumps(self._status(name))))
        self._write_status(name, status)
        self._wait(lambda: "receipt" in self._status(name))
        job = status["attempts"][0]["job"]
        self.cloud.delete_job(batch_v1.DeleteJobRequest.pb()(name=job))
        self._wait(lambda: all(kept.name.split("/")[-1] != job.split("/")[-1] for kept in self.cloud.jobs()))

    def _bring_back(self, schedule):
        """Velero restores the schedule without statuses, and the other jobs with theirs, which may come late."""
        backup = self.seen["before"].objects
        self._start_operator()
        self._apply_from_git()
        for name in (*BACKED_UP, *SCHEDULED):
            self._restore(backup[name])
            if name.startswith("restored"):
                self._write_status(name, backup[name]["status"])
        self._restore(schedule)
        self._settle()
        for name in BACKED_UP[2:]:
            self._write_status(name, backup[name]["status"])
        self._wait(lambda: all(self._objects()[name]["metadata"].get("ownerReferences") for name in SCHEDULED))
        self._settle()
        self._note("restored")
        self._finish("restored-live", "late-status-live", SCHEDULED[1])

    def _delete_and_apply(self, name):
        self._wait(lambda: self._status(name).get("recordedOwner") == self._objects()[name]["metadata"]["uid"])
        self.api.request("DELETE", self._path(name))
        self._wait(lambda: name not in self._objects())
        self._apply(name, FLUX)
        self._wait_for_ends(name)

    def _lose_finalizers(self):
        for name in ("stripped-up", "stripped-down", "clock"):
            self._apply(name)
        for name in ("stripped-up", "stripped-down"):
            self._apply(name, namespace="neighbour")
        for name in ("orphan", "stripped-orphan"):
            self._apply(name, className="lenient", deletionPolicy="Orphan")
        self._settle()
        self._settle("neighbour")
        self._add_strangers(like="stripped-down")

        self.api.request("DELETE", self._path("orphan"))
        self._wait(lambda: "orphan" not in self._objects())
        os.kill(self.operator.pid, signal.SIGSTOP)  # or it would put the finalizer back before the deletion
        try:
            self._replace_and_delete("stripped-orphan")
            self._replace_and_delete("stripped-up")
        finally:
            os.kill(self.operator.pid, signal.SIGCONT)
        self._wait(lambda: self._now().batch_jobs("stripped-up")[0].ended_at)
        self._note("stripped")

        assert self.operator.terminate() == 0
        self._replace_and_delete("stripped-down")
        self._start_operator()
        self._wait(lambda: self._now().batch_jobs("stripped-down")[0].ended_at)
        self.seen["unclaimed"] = re.findall(r"/jobs/(\S+) is live and has no BatchJob", self.operator.output())

    def _add_strangers(self, like):
        for name, changes in STRANGERS.items():
            (record,) = self._now().batch_jobs(like)
            request, labels = record.request, record.request.job.labels
            request.job_id, request.request_id = f"{name}-1", ""
            wanted = dict(labels) | {"batchwarden-name": name, "batchwarden-run": name} | changes
            labels.clear()
            labels.update({key: value for key, value in wanted.items() if value})
            self.cloud.create_job(request)

    def _step_the_clock_back(self):
        self._wait(lambda: scrape(self.operator).sum("jobs", phase="Running"))
        self._clock_step.touch()
        self._wait(lambda: "the system clock has moved by -3600 s" in self.operator.output())
        self._finish("clock")
        self._clock_step.unlink()

    def _wipe_under_the_operator(self):
        self._apply("left-behind")
        self._run_a_time("nightly", TIMES[0])
        self._settle()
        self._note("before the second wipe")
        self.plane.wipe()
        self._prepare_cluster()
        self._apply_from_git()
        self._apply_schedule("nightly", TIMES[0])
        self._wait_until_running(NEVER_IN_GIT)
        self._settle()
        self._finish("tracked-live")
        self._wait(lambda: re.search(r"/jobs/left-behind-\S+ is live and has no BatchJob", self.operator.output()))

    # What they are made of

    def _prepare_cluster(self):
        self.plane.install_crds()
        self.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "neighbour"}})
        self.api.apply(manifest(CLASS_KIND, "main", class_spec()))
        self.api.apply(manifest(CLASS_KIND, "lenient", class_spec(default=False, allowOrphan=True)))

    def _start_operator(self):
        flags = ("--namespace=default", "--namespace=neighbour", "--metrics-address=127.0.0.1:0")
        with pytest.MonkeyPatch.context() as environment:
            environment.setenv("PYTHONPATH", str(Path(__file__).parent / "stepped_clock"), prepend=os.pathsep)
            environment.setenv("CLOCK_STEP_FILE", str(self._clock_step))
            self.operator = self.box.start_operator(*flags, poll_interval="200ms")

    def _apply(self, name, labels=None, namespace="default", **spec):
        self.api.apply(manifest(JOB_KIND, name, job_spec(**spec), namespace=namespace, labels=labels or {}))

    def _apply_schedule(self, name, time):
        spec = {"schedule": f"0 {time.hour} * * *", "jobTemplate": {"spec": job_spec()}}
        self.api.apply(manifest(CRON_KIND, name, spec))

    def _apply_from_git(self):
        for name, spec in IN_GIT.items():
            self._apply(name, FLUX, **spec)

    def _restore(self, body):
        metadata = body["metadata"]
        kept = {key: metadata[key] for key in ("annotations", "finalizers") if key in metadata}
        labels = metadata.get("labels", {}) | {"velero.io/restore-name": "monday"}
        restored = manifest(body["kind"], metadata["name"], body["spec"], labels=labels, **kept)
        self.api.request("POST", collection_path(body["kind"]), restored)

    def _replace_and_delete(self, name):
        source = manifest(JOB_KIND, name, self._objects()[name]["spec"])
        kubectl(self.box, "replace", "-f-", stdin=json.dumps(source))
        self.api.request("DELETE", self._path(name))
        assert name not in self._objects()

    def _path(self, name):
        return f"{collection_path(JOB_KIND)}/{name}"

    def _patch(self, name, patch):
        self.api.request("PATCH", self._path(name), patch, "application/merge-patch+json")

    def _write_status(self, name, status):
        patch = [{"op": "add", "path": "/status", "value": status}]
        self.api.request("PATCH", f"{self._path(name)}/status", patch, "application/json-patch+json")

    def _objects(self, namespace="default"):
        items = self.api.request("GET", collection_path(JOB_KIND, namespace))["items"]
        return {job["metadata"]["name"]: job for job in items}

    def _status(self, name):
        return self.api.request("GET", self._path(name))["status"]

    def _now(self):
        return Moment(self._objects(), self.cloud.history())

    def _note(self, moment):
        self.seen[moment] = self._now()

    def _wait(self, condition):
        def story():
            return {name: job["status"]["message"] for name, job in self._objects().items()}, self.operator.output()

        eventually(condition, story)

    def _settle(self, namespace="default"):
        """Until every job has ended, or runs under a status that was written for this object."""

        def is_settled(job):
            status = job["status"]
            is_own = status.get("writtenFor", "").endswith(job["metadata"]["uid"])
            is_to_end = re.search("-(succeeded|failed)$", job["metadata"]["name"])
            return status["phase"] in FINAL or (status["phase"] == "Running" and is_own and not is_to_end)

        self._wait(lambda: all(map(is_settled, self._objects(namespace).values())))

    def _wait_until_running(self, name):
        self._wait(lambda: name in self._objects() and self._status(name)["phase"] == "Running")

    def _wait_for_ends(self, *names):
        self._wait(lambda: all(self._status(name)["phase"] in FINAL for name in names))

    def _finish(self, *names):
        for name in names:
            self.cloud.finish_task(self._status(name)["attempts"][-1]["job"])
        self._wait_for_ends(*names)


def is_observed(body):
    return body["status"]["observedGeneration"] == body["metadata"]["generation"]
