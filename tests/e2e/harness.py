"""A namespace, a class and a project of one test's own, on a sandbox that the tests share."""

import http.client
import itertools
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime

from batchwarden.api import CLASS_KIND, JOB_KIND
from batchwarden.emulator.world import World
from batchwarden.kube.errors import ClusterError
from batchwarden.sandbox.api_client import collection_path
from tests.support.conventions import FINAL, check_batch_jobs, check_statuses, is_receipt
from tests.support.manifests import class_spec, job_spec, manifest

PATIENCE = 80
NO_BACKOFF = {"backoff": {"initial": "0s"}}
FAST = {
    "timing": {"schedule": "50ms", "boot": "100ms", "run": "300ms", "cancel": "100ms", "delete": "100ms"}
    | {"errorAfter": "50ms", "requeueAfter": "1s"}
}
_numbers = itertools.count(1)


def eventually(condition, what=lambda: ""):
    give_up = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up, f"gave up waiting: {what()}"
        time.sleep(0.02)
    return result


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def kubectl(box, *args, stdin=None, check=True):
    program = shutil.which("kubectl", path=f"{box.control_plane.binaries}{os.pathsep}{os.environ['PATH']}")
    flags = [f"--kubeconfig={box.control_plane.kubeconfig}", f"--cache-dir={box.folder / 'kubectl'}"]
    done = subprocess.run(
        [program, *flags, *args], input=stdin, text=True, capture_output=True, timeout=PATIENCE, env={}
    )
    assert not check or done.returncode == 0, done.stderr
    return done


class Recorder:
    """Every version of every BatchJob in a namespace."""

    def __init__(self, api, namespace):
        self.versions = defaultdict(list)
        self._api, self._path, self._version = api, collection_path(JOB_KIND, namespace), "0"
        self._is_closed, self._lock = False, threading.Lock()
        self._thread = threading.Thread(target=self._record, args=[eventually(self._watch)], daemon=True)
        self._thread.start()

    def _watch(self):
        """None while the server refuses, as it does for a moment after a CRD has changed."""
        with self._lock:
            if self._is_closed:
                return []
            self._connection = http.client.HTTPSConnection("127.0.0.1", self._api.port, context=self._api.tls)
            self._connection.request(
                "GET", f"{self._path}?watch=1&resourceVersion={self._version}", None, self._api.headers
            )
            self._socket = self._connection.sock
            response = self._connection.getresponse()
        return response if response.status == 200 else self._connection.close()

    def _record(self, response):
        while not self._is_closed:
            with suppress(OSError, http.client.HTTPException, ValueError):
                for line in response or self._watch() or ():
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        self._version = "0"
                        break
                    job = event["object"]
                    self._version = job["metadata"]["resourceVersion"]
                    self.versions[job["metadata"]["name"]].append(job)
            response = None
            time.sleep(0 if self._is_closed else 0.05)

    def close(self):
        with self._lock, suppress(OSError):
            self._is_closed = True
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._connection.close()


class Operators:
    """Keeps one operator for as many tests as will have it, since each takes seconds to start."""

    def __init__(self, box):
        self.box, self.process, self._options = box, None, None

    def start(self, *flags, poll_interval="200ms", **options):
        wanted = (flags, poll_interval, options)
        if self.process is None or self._options != wanted:
            self.kill()
            metrics = "--metrics-address=127.0.0.1:0"
            self.process = self.box.start_operator(metrics, *flags, poll_interval=poll_interval, **options)
            self._options = wanted
        return self.process

    def kill(self):
        if self.process:
            self.process.kill()
        self.process = None


class Tenant:
    def __init__(self, box, operators):
        self.box, self.operators = box, operators
        self.api, self.emulator, self.cloud = box.control_plane.api, box.emulator, box.emulator.cloud
        self.name = f"tenant-{next(_numbers)}"
        self.jobs_path = collection_path(JOB_KIND, self.name)
        self._faults, self._gates = [], []
        self.expects_tracebacks = False
        self.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}})
        self.recorder = Recorder(self.api, self.name)
        self.set_world()
        self.set_class()

    def set_world(self, **world):
        self.cloud.set_world(World.model_validate(FAST | world))

    def set_class(self, *regions, **fields):
        spec = class_spec(*regions, **{"namespaces": [self.name], "project": self.name} | fields)
        self.api.apply(manifest(CLASS_KIND, self.name, spec))

    def delete_class(self):
        self.api.request("DELETE", f"{collection_path(CLASS_KIND)}/{self.name}")

    def manifest(self, name="job", **spec):
        return manifest(JOB_KIND, name, job_spec(**spec), namespace=self.name)

    def apply(self, name="job", **spec):
        return self.api.apply(self.manifest(name, **spec))

    def patch(self, patch, name="job", subresource=""):
        return self.api.request("PATCH", f"{self.jobs_path}/{name}{subresource}", patch, "application/merge-patch+json")

    def get(self, name="job"):
        return self.api.request("GET", f"{self.jobs_path}/{name}")

    def delete(self, name="job"):
        self.api.request("DELETE", f"{self.jobs_path}/{name}")

    def exists(self, name="job"):
        return self.api.answers(f"{self.jobs_path}/{name}")

    def kubectl(self, *args, **options):
        return kubectl(self.box, f"--namespace={self.name}", *args, **options)

    def statuses(self, name="job"):
        return [job["status"] for job in self.recorder.versions[name]]

    def wait(self, name="job", **expected):
        """Until the job's status has the given values. Fails at once if it has ended with others."""

        def reached():
            for status in self.statuses(name)[-1:]:
                if all(status.get(key) == value for key, value in expected.items()):
                    return status
                assert status["phase"] not in FINAL, status["message"]
            return None

        return eventually(reached, lambda: self.statuses(name)[-1:])

    def batch_jobs(self):
        """Those of attempts."""
        return [record for record in self.cloud.history() if self.owns(record) and not is_receipt(record)]

    def receipts(self):
        return [record for record in self.cloud.history() if self.owns(record) and is_receipt(record)]

    def owns(self, thing):
        place = getattr(thing, "parent", "") or thing.name
        is_sweep = place.endswith("/-") and "status.state" in thing.filter  # it comes at times of its own
        is_class_check = getattr(thing, "page_size", 0) == 1  # and so does this
        return f"projects/{self.name}/" in place and not (is_sweep or is_class_check)

    def calls(self, method):
        return [call for call in self.emulator.calls if call.method == method and self.owns(call.request)]

    def let_polls_pass(self, count=3):
        target = len(self.calls("ListJobs")) + count
        eventually(lambda: len(self.calls("ListJobs")) >= target)

    def inject(self, method, when=lambda request: True, **options):
        self._faults.append(self.emulator.inject(method, when=lambda r: self.owns(r) and when(r), **options))
        return self._faults[-1]

    def pause(self, method, when=lambda request: True, **options):
        self._gates.append(self.emulator.pause(method, when=lambda r: self.owns(r) and when(r), **options))
        return self._gates[-1]

    def pause_api(self, path):
        self._gates.append(self.emulator.pause_api(path))
        return self._gates[-1]

    def events(self):
        found = self.api.request("GET", f"/api/v1/namespaces/{self.name}/events")["items"]
        return [(e["type"], e["reason"]) for e in sorted(found, key=lambda event: event["eventTime"])]

    def close(self):
        """Deletes the jobs, which must stop them, and checks what must hold after any scenario."""
        for fault in self._faults:
            fault.clear()
        for gate in self._gates:
            gate.release()
        self.cloud.release_cancels()
        operator = self.operators.start()
        self.api.request("DELETE", self.jobs_path)
        eventually(lambda: not self.api.request("GET", self.jobs_path)["items"], operator.output)
        with suppress(ClusterError):
            self.delete_class()
        self.recorder.close()

        for versions in self.recorder.versions.values():
            for _, same_object in itertools.groupby(versions, key=lambda job: job["metadata"]["uid"]):
                check_statuses([job["status"] for job in same_object])
        check_batch_jobs(self.batch_jobs())
        assert [record.name for record in self.batch_jobs() if record.ended_at is None] == []
        eventually(lambda: all(record.ended_at for record in self.receipts()), self.receipts)
        assert self.calls("DeleteJob") == [], "the operator never deletes a Batch job"
