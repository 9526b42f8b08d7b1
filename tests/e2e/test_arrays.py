"""Arrays through the API server, the operator as a process, and scripts that really run."""

import json
import random
from collections import Counter

import pytest

from batchwarden.api.ranges import format_ranges
from batchwarden.policy.retry.usage import Usage, write_ledger
from tests.e2e.harness import NO_BACKOFF
from tests.support.manifests import SPOT

# Past the trap, a line is written if and only if the try succeeds.
SHARD = """
echo "$TASK_INDEX $TASK_COUNT" >>"$FOLDER/started"
if [ "$TASK_INDEX" = "$BUGGY" ]; then exit 3; fi
trap '' TERM
echo "$TASK_INDEX" >>"$FOLDER/done"
"""


@pytest.fixture
def executing(tenant):
    tenant.emulator.set_execute(True)
    yield tenant
    tenant.emulator.set_execute(False)


@pytest.mark.parametrize(("buggy", "stops_siblings"), [(None, False), (137, False), (137, True)])
def test_500_shards_really_run_under_preemption(executing, tmp_path, buggy, stops_siblings):
    executing.set_world(preemption={"probability": 0.15}, failedTaskStopsSiblings=stops_siblings)
    env = [{"name": "FOLDER", "value": str(tmp_path)}, {"name": "BUGGY", "value": str(buggy)}]
    executing.apply(
        task={"script": SHARD, "env": env, "cpu": 2},
        array={"count": 500, "parallelism": 100},
        machines=[SPOT],
        # Job ids, and so the dice, differ from run to run. No index meets 21 preemptions in a row.
        retry=NO_BACKOFF | {"preemptions": 20},
    )
    status = executing.wait(reason="Succeeded" if buggy is None else "IndexesFailed")

    done = Counter(map(int, (tmp_path / "done").read_text().split()))
    assert done == dict.fromkeys(set(range(500)) - {buggy}, 1)
    assert {line.split()[1] for line in (tmp_path / "started").read_text().splitlines()} == {"500"}
    assert 30 < status["budgetsUsed"]["preemptions"] < 200
    if buggy:
        assert (status["failedIndexes"], status["succeededIndexes"]) == ("137", "0-136,138-499")
        assert status["message"].startswith("1 of 500 indexes failed: 137. Index 137 failed in ")
        assert status["budgetsUsed"]["failures"] == 1


def test_the_largest_spec_and_status_fit_in_etcd_together(tenant):
    rng = random.Random(0)
    task = {"script": "#" * 99_000, "env": [{"name": "DATA", "value": "x" * 99_000}]}
    manifest = tenant.manifest(task=task, array={"count": 100_000}, suspend=True)
    tenant.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
    tenant.wait(phase="Suspended")
    sizes = [int(16 * 1.1**step) for step in range(160)]
    usages = {i: Usage(*(rng.randrange(1001) for _ in range(3)), rng.choice(sizes)) for i in range(100_000)}
    # The warning stands in for the indexes of an open attempt.
    worst = {"indexLedger": write_ledger(usages), "warning": format_ranges(range(60_000, 100_000, 2))}
    assert len(json.dumps(tenant.patch({"status": worst}, subresource="/status"))) > 1_200_000
