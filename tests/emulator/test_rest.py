"""Batch over REST: the official client, and what a web page or a careless script might send."""

import grpc
import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import batch_v1

from tests.emulator.support import DAY, PARENT, RUNNING_AT, SCRIPT, connect, job, name, send

JOBS = f"/v1/{PARENT}/jobs"
BODY = {"taskGroups": [{"taskSpec": {"runnables": [SCRIPT]}}]}


@pytest.fixture
def client(emulator, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = {"api_endpoint": f"http://{emulator.api_address}"}
    with batch_v1.BatchServiceClient(
        credentials=AnonymousCredentials(), transport="rest", client_options=options
    ) as rest:
        yield rest


def test_rest_and_grpc_see_the_same(emulator, client, clock):
    emulator.cloud.add_rule({"match": {"taskIndexes": [1, 2, 4]}, "outcomes": [{"exitCode": 3}]})
    body = job("n2-standard-4", spot=True, group={"task_count": 5}, labels={"team": "bio"})
    created = client.create_job(parent=PARENT, job_id="j", job=body)
    clock.now += DAY
    failed = {"parent": created.task_groups[0].name, "filter": "State=FAILED", "page_size": 2}
    assert [task.name[-1] for task in client.list_tasks(failed)] == ["1", "2", "4"]
    with connect(emulator) as other:
        assert list(client.list_tasks(failed)) == list(other.list_tasks(failed))
        assert list(client.list_jobs({"parent": PARENT, "filter": "labels.team=bio"})) == [
            other.get_job(name=name("j"))
        ]
        task = f"{failed['parent']}/tasks/1"
        assert client.get_task(name=task) == other.get_task(name=task)


def test_cancel_and_delete_are_long_running(client, clock):
    client.create_job(parent=PARENT, job_id="j", job=job())
    clock.now += RUNNING_AT
    for stop, verb in ((client.cancel_job, "cancel"), (client.delete_job, "delete")):
        operation = stop(name=name("j"))
        assert (operation.done(), operation.metadata.verb) == (False, verb)
        clock.now += 30
        operation.result(timeout=5)
    with pytest.raises(exceptions.NotFound):
        client.get_job(name=name("j"))


def test_faults_and_the_log_of_calls_cover_rest(emulator, client):
    emulator.inject("CreateJob", grpc.StatusCode.UNAVAILABLE, after_effect=True)
    for error in (exceptions.ServiceUnavailable, exceptions.Conflict):
        with pytest.raises(error):
            client.create_job(parent=PARENT, job_id="j", job=job())
    assert [call.code.name for call in emulator.calls] == ["UNAVAILABLE", "ALREADY_EXISTS"]
    assert [call.status for call in emulator.api_calls] == [503, 409]


def test_plain_json_has_googles_names(emulator):
    send(emulator, "POST", f"{JOBS}?job_id=j&alt=json", BODY)
    emulator.cloud.add_event(name("j"), "hello")
    status = send(emulator, "GET", f"{JOBS}/j", Host="localhost:1")[1]["status"]
    assert (status["state"], status["statusEvents"][0]["type"]) == ("QUEUED", "OPERATIONAL_INFO")


@pytest.mark.parametrize(
    ("query", "body", "headers", "status", "words"),
    [
        ("", BODY, {"Origin": "https://site.example"}, 403, "Origin"),
        ("", BODY, {"Origin": "null"}, 403, "Origin"),
        ("", BODY, {"Host": "site.example:8085"}, 403, "Host"),
        ("", BODY, {"Host": "127.0.0.1.site.example"}, 403, "Host"),
        ("", BODY, {"Content_Type": "text/plain; application/json"}, 415, "application/json"),
        ("", BODY, {"Content_Type": "application/x-www-form-urlencoded"}, 415, "application/json"),
        ("", None, {"Content_Length": str(2**30)}, 413, "bytes"),
        ("", None, {"Content_Length": "-1"}, 411, "Content-Length"),
        ("", b"{", {}, 400, "Invalid JSON"),
        pytest.param("", b"[" * 100_000, {}, 400, "Invalid JSON", id="deep"),
        ("", [], {}, 400, "must be a message"),
        ("", {"taskGroup": []}, {}, 400, '"taskGroup"'),
        ("", {"taskGroups": [3]}, {}, 400, "Invalid JSON"),
        ("", BODY | {"labels": {"a": "\ud800"}}, {}, 400, "Invalid JSON"),
        ("", {}, {}, 400, "exactly one task group"),
        ("?jobName=j", BODY, {}, 400, "jobName"),
        ("/j:pause", {}, {}, 404, "does not serve POST"),
    ],
)
def test_a_refused_request_creates_nothing(emulator, query, body, headers, status, words):
    answer, reply = send(emulator, "POST", JOBS + query, body, **headers)
    assert (answer, emulator.cloud.jobs()) == (status, [])
    assert words in reply["error"]["message"]
