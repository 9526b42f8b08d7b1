"""An array at full size stays within Batch's and etcd's limits."""

import base64
import gzip
import json
import random

import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st

from batchwarden.api import size
from batchwarden.api.ranges import abridge_ranges, add_to_ranges, count_ranges, format_ranges, parse_ranges
from batchwarden.policy.placement import slices
from batchwarden.policy.retry.demand import MOST_INDEXES_IN_AN_ATTEMPT
from batchwarden.policy.retry.usage import Usage, read_ledger, write_ledger
from tests.support.arrays import by_index
from tests.support.simulation import Simulation

FULL = 100_000
LARGEST_SPEC = size.MAX_BYTES - size._STATUS_BYTES_FOR_AN_INDEX * FULL
LARGEST_TASK_TWICE = 400_000  # kubectl keeps a copy in an annotation
# The open slices' lists may be at their limit when another slice adds its own. 20 attempts and the rest take 50 kB.
REST_OF_THE_STATUS = slices._LONGEST_LISTS + len("99999,") * MOST_INDEXES_IN_AN_ATTEMPT + 50_000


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
    texts = (gzip.decompress(base64.b64decode(each)) for each in (stored, write_ledger(read_ledger(stored))))
    assert len(set(texts)) == 1


@pytest.mark.parametrize("unfinished_share", [0, 0.5, 1])
@pytest.mark.parametrize(("budget", "spec_bytes"), [(1000, LARGEST_TASK_TWICE), (30, LARGEST_SPEC)])
def test_the_worst_patterns_fit_in_etcd(unfinished_share, budget, spec_bytes):
    rng = random.Random(0)
    sizes = [int(16 * 1.1**step) for step in range(160)]
    unfinished = rng.sample(range(FULL), int(FULL * unfinished_share))
    usages = {index: Usage(*(rng.randrange(budget + 1) for _ in range(3)), rng.choice(sizes)) for index in unfinished}
    finished = [[i for i in range(parity, FULL, 2) if i not in usages] for parity in (0, 1)]
    ledger = write_ledger(usages)
    assert read_ledger(ledger) == usages
    index_bytes = len(ledger or "") + sum(len(format_ranges(indexes)) for indexes in finished)
    assert spec_bytes + index_bytes + REST_OF_THE_STATUS < size.ETCD_BYTES


def test_the_end_of_a_full_array_takes_a_few_writes_for_each_attempt():
    """Enough indexes to fill the largest slice, with the longest numbers and ledger. The rest would be more slices."""
    count, task = 26_000, {"script": "true", "cpu": "100m", "memory": "64Mi"}
    array = {"count": FULL, "indexes": f"{FULL - count}-{FULL - 1}", "parallelism": 1000}
    sim = Simulation({"jobs": [by_index("*[02468]", 1, 0)]}, task=task, array=array, retry={"failures": 1})
    status = sim.run(poll=60)
    assert (status.reason, status.succeeded_indexes) == ("Succeeded", array["indexes"])
    assert status.budgets_used.failures == count // 2
    assert sum(record.task_starts for record in sim.cloud.history()) == count * 3 // 2

    assert status.attempt <= 25 * count / FULL
    assert len(sim.writes) <= 40 + 10 * status.attempt
    assert max(len(json.dumps(write)) for write in sim.writes) < REST_OF_THE_STATUS
    request = max((record.request for record in sim.cloud.history()), key=lambda request: request.ByteSize())
    assert len(request.job.task_groups[0].task_environments) == MOST_INDEXES_IN_AN_ATTEMPT
    assert len(json.dumps(json.loads(MessageToJson(request)), separators=(",", ":"))) < 1_000_000
