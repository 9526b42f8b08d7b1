"""Cloud Logging's entries:list."""

import pytest

from batchwarden.emulator.apis import logs
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from tests.emulator.support import DAY, PARENT, RUNNING_AT, Clock, Sim, job, name, refused, request, send

LOGGED = {"logs_policy": {"destination": "CLOUD_LOGGING"}}
DEMO = {"resourceNames": ["projects/demo"]}


def pages(sim, **fields):
    replies = [sim.cloud.list_log_entries(DEMO | fields)]
    while token := replies[-1].get("nextPageToken"):
        replies.append(sim.cloud.list_log_entries(DEMO | fields | {"pageToken": token}))
    return [[entry["textPayload"] for entry in reply.get("entries", [])] for reply in replies]


def texts(sim, **fields):
    return "".join(text for page in pages(sim, **fields) for text in page)


@pytest.fixture
def sim():
    """Entries a to e, a second apart from 08:00:00, of tasks 0, 1, 10, 0 and 1. Only d is an error."""
    sim = Sim(jobs=[{"log": []}])
    sim.create("j", job(labels={"team": "bio"}, **LOGGED))
    for second, (text, index) in enumerate(zip("abcde", (0, 1, 10, 0, 1), strict=True)):
        sim.at(second).cloud.add_log(name("j"), text, index, "ERROR" if text == "d" else "INFO")
    return sim


def test_an_entry_over_http_has_batchs_shape():
    clock = Clock()
    with Emulator(
        World.model_validate({"logging": {"emptyPages": 0}, "rateLimits": {"logReads": 1}}), clock=clock
    ) as emulator:
        body = job(labels={"team": "bio"}, **LOGGED)
        created = emulator.cloud.create_job(request("CreateJob", parent=PARENT, job_id="j", job=body))
        clock.now += DAY
        status, reply = send(emulator, "POST", "/v2/entries:list", DEMO)
        too_soon, refusal = send(emulator, "POST", "/v2/entries:list", DEMO)
    assert (status, too_soon, refusal["error"]["status"]) == (200, 429, "RESOURCE_EXHAUSTED")
    assert reply["entries"] == [
        {
            "logName": "projects/demo/logs/batch_task_logs",
            "textPayload": "Task 0, try 1: simulated by the emulator, so nothing really ran.",
            "severity": "INFO",
            "insertId": "00000000000001",
            "timestamp": "2027-01-15T08:01:35Z",
            "receiveTimestamp": "2027-01-15T08:01:35Z",
            "labels": {
                "team": "bio",
                "job_uid": created.uid,
                "task_id": f"{created.uid}-group0-0",
                "task_group_name": created.task_groups[0].name,
            },
            "resource": {
                "type": "batch.googleapis.com/Job",
                "labels": {"resource_container": "demo", "location": "us-central1-a", "job_id": created.uid},
            },
        }
    ]


def test_entries_need_a_logs_policy_and_a_started_task_and_outlive_the_job():
    sim = Sim(jobs=[{"log": ["a", "b"], "outcomes": [{"exitCode": 1}, {}]}])
    sim.create("silent")
    sim.create("j", job(spec={"max_retry_count": 1}, **LOGGED))
    assert [texts(sim.at(time)) for time in (RUNNING_AT - 1, RUNNING_AT, DAY)] == ["", "ab", "abab"]
    sim.delete()
    assert (texts(sim.at(2 * DAY)), texts(sim, resourceNames=["projects/other"])) == ("abab", "")
    with refused("FAILED_PRECONDITION", "logsPolicy"):
        sim.cloud.add_log(name("silent"), "x")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('logName="projects/demo/logs/batch_task_logs" AND labels.job_uid="UID"', "abcde"),
        ('logName:"batch_agent_logs"', ""),
        ('labels.task_id="UID-group0-1"', "be"),
        ('labels.task_id:"UID-group0-1"', "bce"),
        ('labels.task_id=("UID-group0-0" OR "UID-group0-10")', "acd"),
        ('labels."team"=BIO\nNOT labels.task_id="UID-group0-0"', "bce"),
        ('labels.team:* -labels.other:* resource.type="batch.googleapis.com/Job" resource.labels.job_id=UID', "abcde"),
        ('timestamp>="2027-01-15T08:00:01Z" timestamp<"2027-01-15T09:00:03.000000000+01:00"', "bc"),
        ("textPayload=a OR textPayload=d AND severity>=WARNING", "d"),
        ('insertId>"00000000000003"', "de"),
    ],
)
def test_filters(sim, query, expected):
    assert texts(sim, filter=query.replace("UID", sim.get().uid)) == expected


def test_pages_may_be_empty_and_still_lead_on(sim):
    assert pages(sim, pageSize=3) == [[], ["a", "b", "c"], [], ["d", "e"]]
    assert pages(sim, pageSize=4, orderBy="timestamp desc") == [[], ["e", "d", "c", "b"], [], ["a"]]
    assert pages(sim, filter="textPayload=z") == [[]]


def test_a_late_entry_takes_the_place_of_its_timestamp(sim):
    sim.cloud.add_log(name("j"), "X", age=2.5)
    assert texts(sim, pageSize=1) == "abXcde"
    assert texts(sim, filter='receiveTimestamp>="2027-01-15T08:00:04Z"') == "Xe"


def test_sixty_reads_a_minute(sim):
    for _ in range(60):
        sim.cloud.list_log_entries(DEMO)
    with refused("RESOURCE_EXHAUSTED", "'Read requests per minute' of service 'logging.googleapis.com'"):
        sim.cloud.list_log_entries(DEMO)
    assert texts(sim.at(64)) == "abcde"


def test_only_an_outage_that_names_logging_reaches_it(sim):
    sim.cloud.set_outages([{"api": "all"}, {"api": "logging", "status": 403}])
    with refused("PERMISSION_DENIED"):
        texts(sim)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"resourceNames": []}, "resource_names"),
        ({"resourceNames": "projects/demo"}, "resourceNames"),
        ({"pageSize": 1001}, "page_size"),
        ({"orderBy": "severity"}, "order_by"),
        ({"filter": "jsonPayload.a=b"}, "cannot filter entries by jsonPayload.a"),
        ({"filter": "textPayload=(a AND b)"}, "only OR"),
        ({"filter": " " * 20_001}, "20000"),
        ({"pageToken": "x"}, "page_token"),
        ({"limit": 1}, 'Unknown name "limit"'),
    ],
)
def test_a_bad_request_is_refused(sim, fields, words):
    with refused("INVALID_ARGUMENT", words):
        texts(sim, **fields)


@pytest.mark.parametrize(("count", "length"), [(logs.MAX_ENTRIES, 1), (4, logs.MAX_CHARACTERS // 4)])
def test_the_oldest_entries_make_room(sim, count, length):
    sim.cloud.add_rule({"log": ["x" * length] * count})
    assert texts(sim.at(DAY), filter='insertId<="00000000000006"') == "x" * length
