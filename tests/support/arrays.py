"""What the emulator saw of an array's indexes."""

from collections import Counter

from google.cloud import batch_v1

from batchwarden.emulator.messages import TaskStatus
from tests.support.conventions import indexes_of


def by_index(pattern, *codes, **fields):
    """An emulator rule: the exit codes of each matching index's tries, in whichever attempts they fall."""
    outcomes = [{"exitCode": code} | fields for code in codes]
    return {"match": {"env": {"TASK_INDEX": pattern}}, "outcomesBy": "TASK_INDEX", "outcomes": outcomes}


def tasks_of(cloud, record):
    request = batch_v1.ListTasksRequest.pb()(parent=f"{record.name}/taskGroups/group0", page_size=100)
    while True:
        page = cloud.list_tasks(request)
        yield from page.tasks
        request.page_token = page.next_page_token
        if not request.page_token:
            return


def successes(cloud):
    """Checks that no index was submitted again after it had succeeded."""
    done = Counter()
    for record in cloud.history():
        indexes = indexes_of(record)
        assert not done.keys() & set(indexes), "an index was submitted again after it succeeded"
        tasks = zip(indexes, tasks_of(cloud, record), strict=False)
        done.update(index for index, task in tasks if task.status.state == TaskStatus.SUCCEEDED)
    return set(done)
