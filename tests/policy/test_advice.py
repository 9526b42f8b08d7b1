"""The status, `why` and `explain` give the same advice about the same Batch job."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pytest
from google.cloud import batch_v1
from google.protobuf.json_format import MessageToDict
from typer.testing import CliRunner

from batchwarden.cli.main import app
from batchwarden.policy.diagnosis.reports import StatusEvent, TaskReport
from tests.plugin.test_why import report
from tests.policy.test_diagnosis import diagnosis, move
from tests.support.manifests import exits, stuck
from tests.support.simulation import Simulation

NEVER_BOOTS = {"timing": {"boot": "never"}}
PRIVATE = {"externalIP": False, "network": "vpc"}
ROLE, ROUTES = "roles/batch.agentReporter", "Private Google Access or Cloud NAT"
DOCTOR = "batchwarden doctor --class main"


def explain(job):
    result = CliRunner().invoke(app, ["explain", "-", "-o", "json"], input=json.dumps(job), catch_exceptions=False)
    return json.loads(result.stdout)["message"]


def batch_job(sim):
    return MessageToDict(sim.cloud.get_job(batch_v1.GetJobRequest.pb()(name=sim.status.last_attempt.job)))


def steps(sim):
    return " ".join(filter(None, (part for s in report(sim).next_steps for part in (s.text, s.command, s.link))))


def scheduled(minutes_ago, **status):
    time = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    event = {"description": move("QUEUED", "SCHEDULED"), "eventTime": time.isoformat()}
    return {"status": {"state": "SCHEDULED", "statusEvents": [event]} | status}


@pytest.mark.parametrize("is_private", [False, True])
def test_a_long_silence_names_the_account_and_only_the_routes_that_matter(is_private):
    sim = Simulation(NEVER_BOOTS)
    if is_private:
        sim.set_class(regions=[{"name": "us-central1", "subnetwork": "a"}], **PRIVATE)
    assert ROLE not in sim.run(seconds=590).message + steps(sim)
    assert "for over 10m, since 2026-01-01T00:00:05Z" in sim.run(seconds=20).message
    for message in (sim.status.message, explain(batch_job(sim))):
        assert f"{sim.classes['main'].service_account} lacks {ROLE}" in message
        assert (ROUTES in message, DOCTOR in message) == (is_private, True)
    assert ROLE in steps(sim)
    assert DOCTOR in steps(sim)


def test_a_silence_costs_a_few_writes_and_is_named_at_the_deadline():
    sim = Simulation(NEVER_BOOTS, timeouts={"wait": "5h"})
    status = sim.run(poll=60)
    waits = [write["message"] for write in sim.writes if write["phase"] == "Waiting"]
    assert [re.findall(r"for over (\w+)", message) for message in waits] == [
        [],
        ["10m"],
        ["30m"],
        ["1h"],
        ["2h"],
        ["4h"],
    ]
    assert (status.reason, ROLE in status.message, DOCTOR in steps(sim)) == ("WaitDeadlineExceeded", True, True)


def test_a_gang_that_is_released_in_silence_says_so():
    sim = Simulation(NEVER_BOOTS, gang={"nodes": 2})
    assert ROLE in sim.run_to(reason="GangIncomplete").message
    assert DOCTOR in steps(sim)
    assert ROLE in sim.run_to(reason="BackingOff").message
    assert DOCTOR in steps(sim)


def test_a_full_reservation_is_not_called_a_stock_out():
    event = "Specified reservation 'projects/p/zones/us-central1-a/reservations/r' does not have available resources"
    sim = Simulation({"jobs": [stuck(event)]}, machines=[{"types": ["n2-standard-4"], "reservation": "r"}])
    for said in (sim.run_to(reason="CapacityExhausted").message, steps(sim), explain(batch_job(sim))):
        assert "reservation" in said.lower()
        assert not re.search("no such machine free|Google is short", said)


def test_a_slow_start_leaves_no_advice_behind():
    sim = Simulation({"timing": {"boot": "15m"}})
    attempt = sim.run_to("Running").last_attempt
    assert any(ROLE in write["message"] for write in sim.writes)
    assert (attempt.message, attempt.before_start) == (None, None)


def test_flex_start_is_expected_to_wait():
    sim = Simulation(NEVER_BOOTS, machines=[{"provisioning": "FlexStart", "gpu": {"type": "nvidia-l4"}}])
    assert "for over 30m" in sim.run(seconds=2000).message
    assert ROLE not in sim.status.message + steps(sim) + explain(batch_job(sim))


@pytest.mark.parametrize(
    ("job", "has", "lacks"),
    [
        (lambda: scheduled(2), "nothing blocks it", ROLE),
        (lambda: scheduled(200), "for over 3h20m", "doctor"),
        (lambda: scheduled(200), ROUTES, "nothing blocks it"),
        (lambda: scheduled(200, taskGroups={"group0": {"counts": {"ASSIGNED": 1}}}), "downloading", ROLE),
        (lambda: scheduled(200) | {"allocationPolicy": {"instances": [{"instanceTemplate": "t"}]}}, ROUTES, "firewall"),
        (lambda: scheduled(200) | {"allocationPolicy": 7, "labels": {"batchwarden-class": "a; b"}}, ROLE, "a; b"),
        (lambda: {"status": {"state": "SCHEDULED"}}, ROLE, "for over"),
    ],
)
def test_explain_says_what_the_file_shows_of_a_silence(job, has, lacks):
    said = explain(job())  # built now, since `explain` reads the real clock
    assert has in said
    assert lacks not in said


@pytest.mark.parametrize(
    ("event", "response", "phase", "reason"),
    [
        ("no VM has agent reporting correctly within the time window 1080 seconds", "Fail", "Failed", "Misconfigured"),
        ("VMs not functioning within the time window 1080 seconds", "Wait", "Waiting", "Unknown"),
    ],
)
def test_batch_giving_up_on_its_vms_gets_the_same_advice(event, response, phase, reason):
    sim = Simulation({"jobs": [stuck(event, response)]})
    for said in (sim.run_to(phase, reason).message, steps(sim), explain(batch_job(sim))):
        assert (ROLE in said, DOCTOR in said) == (True, True)


@pytest.mark.parametrize("shape", [{}, {"array": {"count": 2}}, {"gang": {"nodes": 2}}])
@pytest.mark.parametrize("before_start", [False, True])
def test_memory_is_blamed_only_for_a_task_that_ran(shape, before_start):
    outcome = {"exitCode": 50002, "beforeStart": before_start}
    sim = Simulation({"jobs": [{"outcomes": [outcome]}]}, retry={"hostErrors": 0}, **shape)
    for said in (sim.run_to("Failed").message, steps(sim), explain(batch_job(sim))):
        assert ("memory" in said, "logs" in said) == (not before_start, True), said


@pytest.mark.parametrize(
    ("states", "before_start"),
    [(["ASSIGNED"], True), (["RUNNING", "PENDING"], True), (["ASSIGNED", "RUNNING"], False), ([], False)],
)
def test_a_tasks_states_show_whether_it_started(states, before_start):
    events = (*(StatusEvent("", task_state=state) for state in states), StatusEvent("", None, "FAILED", 50002))
    assert diagnosis("FAILED", tasks=(TaskReport(0, "FAILED", events),)).before_start is before_start


@pytest.mark.parametrize(("state", "before_start"), [("SCHEDULED", True), ("RUNNING", False)])
def test_a_jobs_states_show_whether_its_task_started(state, before_start):
    found = diagnosis("FAILED", move(state, "FAILED") + "Batch no longer receives VM updates")
    assert (found.cause, found.before_start) == ("Unresponsive", before_start)


@pytest.mark.parametrize("code", [1, 125, 137, 50000, 50001, 50003, 50005])
def test_every_failure_of_a_task_points_to_its_logs(code):
    retry = {"failures": 1, "preemptions": 1, "hostErrors": 1}
    sim = Simulation({"jobs": [exits(code)]}, retry=retry)
    for attempt, reason in enumerate(("BackingOff", "RetriesExhausted"), 1):
        assert "status.links.logs" in sim.run_to(reason=reason).message
        assert f"logs job --attempt {attempt}" in steps(sim)
    link = unquote(explain(batch_job(sim)).split()[-1])
    assert f'query=labels.job_uid="{sim.status.last_attempt.uid}";startTime=2026-' in link
    assert link.endswith("?project=acme-ml")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "in Cloud Logging"),
        ({"logsPolicy": {"destination": "PATH", "logsPath": "/mnt/out"}}, 'written to "/mnt/out"'),
        ({"allocationPolicy": {"location": {}}}, "sets no logsPolicy"),
    ],
)
def test_explain_knows_where_a_job_keeps_its_logs(fields, words):
    status = {"state": "RUNNING", "taskGroups": {"group0": {"counts": {"RUNNING": 1, "FAILED": 1}}}}
    assert words in explain({"status": status} | fields)
