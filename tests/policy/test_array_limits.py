"""An array at full size stays within Batch's and etcd's limits."""

import json
import random

import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st

from batchwarden.api.ranges import abridge_ranges, add_to_ranges, count_ranges, format_ranges, parse_ranges
from batchwarden.policy.retry.usage import Usage, read_ledger, write_ledger
from tests.support.arrays import by_index
from tests.support.simulation import Simulation

FULL = 100_000
# etcd takes 1.5 MB. The spec may take 200 kB, kubectl's copy of it as much, and one attempt's indexes 120 kB.
ROOM_FOR_INDEXES = 900_000


@given(st.sets(st.integers(0, 300)), st.sets(st.integers(0, 300)))
def test_ranges_say_exactly_their_indexes(indexes, more):
    text = format_ranges(indexes)
    assert (parse_ranges(text), count_ranges(text)) == (sorted(indexes), len(indexes))
    assert add_to_ranges(text, more) == format_ranges(indexes | more)


def test_ranges_are_written_as_kubernetes_writes_them():
    assert format_ranges([7, 0, 1, 2, 9, 10]) == "0-2,7,9-10"
    assert abridge_ranges("0-2,7,9-10", 6) == "0-2,7 and 2 more"


def test_the_ledgers_stored_format_is_fixed():
    stored = (
        "H4sIAAAAAAAAA6tWKihKTc0tKMnMzytWsoo20DGM1VHKyC8ucS0qyi+CCBkBhdISM3NKi1"
        "IhAsZAgfSi/PI839Tc/KJK38wksLCJgaVZbC0AeH7mgFMAAAA="
    )
    assert read_ledger(stored) == {1: Usage(1, 2, 3, 4096)}


@pytest.mark.parametrize("unfinished_share", [0, 0.5, 1])
def test_the_worst_patterns_fit_in_etcd(unfinished_share):
    rng = random.Random(0)
    sizes = [int(16 * 1.1**step) for step in range(160)]
    unfinished = rng.sample(range(FULL), int(FULL * unfinished_share))
    usages = {index: Usage(*(rng.randrange(1001) for _ in range(3)), rng.choice(sizes)) for index in unfinished}
    finished = [[i for i in range(parity, FULL, 2) if i not in usages] for parity in (0, 1)]
    ledger = write_ledger(usages)
    assert read_ledger(ledger) == usages
    assert len(ledger or "") + sum(len(format_ranges(indexes)) for indexes in finished) < ROOM_FOR_INDEXES


def every_second_fails_once(count, parallelism):
    task = {"script": "true", "cpu": "100m", "memory": "64Mi"}
    array = {"count": count, "parallelism": parallelism}
    sim = Simulation({"jobs": [by_index("*[02468]", 1, 0)]}, task=task, array=array, retry={"failures": 1})
    status = sim.run(poll=60)
    assert (status.reason, status.succeeded_indexes) == ("Succeeded", f"0-{count - 1}")
    assert status.budgets_used.failures == count // 2
    assert sum(record.task_starts for record in sim.cloud.history()) == count * 3 // 2
    return sim


@pytest.mark.timeout(600)  # half a minute of CPU, which a busy machine can stretch past the usual limit
def test_a_full_array_takes_a_few_writes_for_each_attempt():
    full = every_second_fails_once(FULL, 1000)
    assert full.status.attempt < 25
    assert len(full.writes) <= 40 + 10 * full.status.attempt
    assert max(len(json.dumps(write)) for write in full.writes) < 400_000
    request = max((record.request for record in full.cloud.history()), key=lambda request: request.ByteSize())
    assert len(json.dumps(json.loads(MessageToJson(request)), separators=(",", ":"))) < 1_000_000
