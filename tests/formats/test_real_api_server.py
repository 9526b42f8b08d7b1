"""What 487730e stored, on a real API server with today's CRDs."""

import base64
import http.client
import json
import ssl
from contextlib import closing

import pytest

from batchwarden.api import CLASS_KIND, CRON_KIND, GROUP, JOB_KIND
from batchwarden.emulator.world import World
from batchwarden.sandbox.api_client import collection_path
from batchwarden.sandbox.stack import open_sandbox
from tests.e2e.harness import eventually
from tests.formats.captures import FORMAT_1, as_captured, create_request, load, of_kind
from tests.support.conventions import is_receipt
from tests.support.manifests import manifest

STRICTLY = "?fieldValidation=Strict"


@pytest.fixture(scope="module")
def box():
    with open_sandbox(World()) as sandbox:
        yield sandbox


def add_namespace(api, name):
    api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


@pytest.mark.parametrize("capture_name", FORMAT_1)
def test_each_object_is_accepted_returned_whole_and_can_be_updated(box, capture_name):
    api, capture = box.control_plane.api, load(capture_name)
    add_namespace(api, capture_name)
    for body in of_kind(capture, CLASS_KIND):
        fresh = manifest(CLASS_KIND, capture_name, body["spec"])
        assert api.request("POST", f"{collection_path(CLASS_KIND)}{STRICTLY}&dryRun=All", fresh)["spec"] == body["spec"]
    for body in of_kind(capture, JOB_KIND) + of_kind(capture, CRON_KIND):
        name, collection = body["metadata"]["name"], collection_path(body["kind"], capture_name)
        created = api.request("POST", collection + STRICTLY, manifest(body["kind"], name, body["spec"]))
        api.request("PUT", f"{collection}/{name}/status{STRICTLY}", created | {"status": body["status"]})
        stored = api.request("GET", f"{collection}/{name}")
        assert (stored["spec"], stored["status"]) == (body["spec"], body["status"])

        suspended = body["spec"] | {"suspend": not body["spec"].get("suspend")}
        updated = api.request("PUT", f"{collection}/{name}{STRICTLY}", stored | {"spec": suspended})
        assert (updated["spec"], updated["status"]) == (suspended, body["status"])


def put_in_etcd(plane, body):
    """The API server would give it a new uid, on which its run and its owner depend."""
    metadata = {key: value for key, value in body["metadata"].items() if key != "resourceVersion"}
    plural = collection_path(body["kind"]).rpartition("/")[2]
    key = "/".join(filter(None, ["/registry", GROUP, plural, metadata.get("namespace"), metadata["name"]]))
    entry = {"key": key, "value": json.dumps(body | {"metadata": metadata})}
    encoded = {part: base64.b64encode(text.encode()).decode() for part, text in entry.items()}
    tls = ssl.create_default_context(cafile=plane.certificates.certificate)
    tls.load_cert_chain(plane.certificates.certificate, plane.certificates.key)
    with closing(http.client.HTTPSConnection("127.0.0.1", plane.etcd_port, context=tls)) as etcd:
        etcd.request("POST", "/v3/kv/put", json.dumps(encoded))
        reply = etcd.getresponse()
        assert reply.status == 200, reply.read()


def test_the_operator_takes_up_schedules_and_their_jobs_and_runs_no_time_again(box):
    api, cloud, capture = box.control_plane.api, box.emulator.cloud, load("schedules")
    finished, running = of_kind(capture, JOB_KIND)

    def read(kind, name):
        return api.request("GET", f"{collection_path(kind, 'ml')}/{name}")

    cloud.set_world(World.model_validate(capture["world"]))
    for batch_job in capture["batchJobs"]:
        cloud.create_job(create_request(batch_job))
    eventually(lambda: as_captured(cloud, capture))
    add_namespace(api, "ml")
    for body in capture["objects"]:
        put_in_etcd(box.control_plane, body)
    operator = box.start_operator("--namespace=ml", installation="test", poll_interval="200ms")

    cloud.finish_task(running["status"]["attempts"][0]["job"])
    eventually(lambda: read(CRON_KIND, "report")["status"]["activeCount"] == 0, operator.output)
    # An edit that the operator has observed shows that it has been through this schedule too.
    edit = {"spec": {"failedJobsHistoryLimit": 2}}
    api.request("PATCH", f"{collection_path(CRON_KIND, 'ml')}/tidy", edit, "application/merge-patch+json")
    eventually(lambda: read(CRON_KIND, "tidy")["status"]["observedGeneration"] == 2, operator.output)

    status = read(JOB_KIND, running["metadata"]["name"])["status"]
    assert (status["phase"], status["run"], status["attempt"]) == ("Succeeded", running["status"]["run"], 1)
    # The finished job leaves a receipt, since the labels of its Batch job don't let a later cluster find it.
    eventually(lambda: "recordedOwner" in read(JOB_KIND, finished["metadata"]["name"])["status"], operator.output)
    assert finished["status"].items() <= read(JOB_KIND, finished["metadata"]["name"])["status"].items()
    # The schedules are yearly, so a later year's time may be due as well.
    names = tuple(job["request"]["job"]["labels"]["batchwarden-name"] for job in capture["batchJobs"])
    attempts = [record for record in cloud.history() if not is_receipt(record)]
    of_the_captured_times = [record.name for record in attempts if record.request.job_id.startswith(names)]
    assert of_the_captured_times == [job["name"] for job in capture["batchJobs"]]
    assert not api.answers(f"{collection_path(JOB_KIND, 'ml')}/tidy-29976743")
    assert "Traceback" not in operator.output()
