"""The official client against the gRPC server."""

import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.api_core import exceptions
from google.cloud import batch_v1

from batchwarden.emulator.errors import EmulatorError
from batchwarden.emulator.server import Emulator
from tests.emulator.support import DONE_AT, PARENT, RUNNING_AT, START, connect, job, name

State = batch_v1.JobStatus.State


@pytest.fixture
def client(emulator):
    with connect(emulator) as connected:
        yield connected


def create(client, job_id="j", body=None, **options):
    return client.create_job({"parent": PARENT, "job_id": job_id, "job": body or job()}, **options)


def test_a_job_runs_to_success(client, clock):
    created = create(client)
    assert (created.name, created.status.state) == (name("j"), State.QUEUED)
    clock.now += DONE_AT
    assert client.get_job(name=created.name).status.state == State.SUCCEEDED
    # The group's name holds the project number, which must work as well as the id.
    [task] = client.list_tasks(parent=created.task_groups[0].name)
    assert client.get_task(name=task.name).status.state == batch_v1.TaskStatus.State.SUCCEEDED


def test_a_region_without_batch_is_refused_with_a_reason_that_the_client_can_read(client):
    with pytest.raises(exceptions.PermissionDenied) as refusal:
        client.get_job(name="projects/demo/locations/africa-south1/jobs/j")
    assert refusal.value.reason == "LOCATION_POLICY_VIOLATED"


def test_cancel_and_delete_are_long_running(client, clock):
    create(client)
    clock.now += RUNNING_AT
    cancel = client.cancel_job(name=name("j"))
    assert not cancel.done()
    assert (cancel.metadata.verb, cancel.metadata.target) == ("cancel", name("j"))
    clock.now += 30
    assert isinstance(cancel.result(timeout=5), batch_v1.CancelJobResponse)
    assert client.get_job(name=name("j")).status.state == State.CANCELLED

    delete = client.delete_job(name=name("j"))
    assert not delete.done()
    clock.now += 30
    delete.result(timeout=5)
    with pytest.raises(exceptions.NotFound):
        client.get_job(name=name("j"))


def test_the_pager_trips_on_page_two_unless_it_sends_a_size(client, clock):
    create(client, body=job(group={"task_count": 501}))
    parent = f"{name('j')}/taskGroups/group0"
    clock.now += 5
    with pytest.raises(exceptions.InvalidArgument, match=r"request page size \(0\) != token page size \(500\)"):
        list(client.list_tasks(parent=parent))
    assert len(list(client.list_tasks({"parent": parent, "page_size": 500}))) == 501


def test_refusals_keep_their_code_and_text(client):
    with pytest.raises(exceptions.OutOfRange, match="max_retry_count with value 50 is not in between 0 and 10"):
        create(client, body=job(spec={"max_retry_count": 50}))
    with pytest.raises(exceptions.InvalidArgument, match="exceeds the limit"):
        create(client, body=job(spec={"runnables": [{"script": {"text": "x" * 5_000_000}}]}))
    with pytest.raises(exceptions.InvalidArgument, match="job_id field is invalid"):
        create(client, "x" * 50_000)


def test_calls_are_logged(emulator, client):
    create(client)
    with pytest.raises(exceptions.AlreadyExists):
        create(client)
    assert [(call.method, call.request.job_id, call.time, call.code.name) for call in emulator.calls] == [
        ("CreateJob", "j", START, "OK"),
        ("CreateJob", "j", START, "ALREADY_EXISTS"),
    ]
    emulator.clear_calls()
    assert emulator.calls == []


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_fault_comes_before_or_after_the_effect(emulator, client, after_effect):
    fault = emulator.inject("CreateJob", message="502:Bad Gateway", after_effect=after_effect)
    with pytest.raises(exceptions.ServiceUnavailable, match="Bad Gateway"):
        create(client)
    assert len(emulator.cloud.jobs()) == int(after_effect)
    create(client, "next")
    assert fault.hits == 1


def test_a_standing_fault_picks_its_calls_until_cleared(emulator, client):
    fault = emulator.inject("*", grpc.StatusCode.INTERNAL, times=None, when=lambda r: r.job_id == "bad")
    create(client, "good")
    for _ in range(3):
        with pytest.raises(exceptions.InternalServerError):
            create(client, "bad")
    fault.clear()
    create(client, "bad")
    assert fault.hits == 3


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_gate_holds_one_call(emulator, client, after_effect):
    gate = emulator.pause("CreateJob", after_effect=after_effect)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(create, client, timeout=10)
        assert gate.reached.wait(5)
        assert len(emulator.cloud.jobs()) == int(after_effect)
        create(client, "other")
        assert not reply.done()
        gate.release()
        assert reply.result().name == name("j")


def test_a_paused_request_lands_after_its_client_is_gone(emulator):
    gate = emulator.pause("CreateJob")
    with connect(emulator) as client:
        call = client.transport.create_job.future(batch_v1.CreateJobRequest(parent=PARENT, job_id="j", job=job()))
        assert gate.reached.wait(5)
        call.cancel()
    assert emulator.cloud.jobs() == []
    emulator.stop()
    assert [message.name for message in emulator.cloud.jobs()] == [name("j")]


def test_racing_creates_make_one_job(emulator, client):
    with ThreadPoolExecutor(8) as pool:
        outcomes = [future.exception() for future in [pool.submit(create, client) for _ in range(16)]]
    assert outcomes.count(None) == 1
    assert len(emulator.cloud.history()) == 1


def test_a_restart_keeps_the_port_and_the_jobs(emulator, client):
    create(client)
    address = emulator.address
    emulator.stop()
    assert emulator.start().address == address
    with connect(emulator) as again:
        assert again.get_job(name=name("j")).name == name("j")


def test_a_port_in_use_is_refused(emulator):
    with pytest.raises(EmulatorError, match="in use"):
        Emulator(port=int(emulator.address.rpartition(":")[2])).start()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(EmulatorError, match="in use"):
        Emulator(port=taken.getsockname()[1]).start()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "emulator.invalid"])
def test_only_loopback_is_accepted(host):
    with pytest.raises(EmulatorError, match="not a loopback address"):
        Emulator(host=host)


def test_misuse_is_explained():
    with pytest.raises(EmulatorError, match="not a port"):
        Emulator(port=70000)
    with pytest.raises(EmulatorError, match="until it is started"):
        _ = Emulator().address
    with pytest.raises(EmulatorError, match="CreateJob, GetJob"):
        Emulator().inject("create_job")
