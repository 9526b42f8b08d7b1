import asyncio
from collections import Counter
from contextlib import nullcontext

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.controller.lanes import Lane, LargeObjects, lane_of
from batchwarden.controller.queue import Requeue, WorkQueue
from batchwarden.pacing import Gate, Priority, current_namespace, current_priority, for_everyone
from tests.support.manifests import class_spec

PLACE = "projects/acme-ml/locations/us-central1"


async def test_a_gate_lets_the_urgent_in_first_and_survives_a_cancelled_waiter():
    gate, order = Gate(1), []

    async def enter(name, priority):
        current_priority.set(priority)
        async with gate:
            order.append(name)

    async with gate:
        arrivals = {"a": Priority.SUBMIT, "gone": Priority.URGENT, "b": Priority.SUBMIT, "stop": Priority.URGENT}
        tasks = {name: asyncio.create_task(enter(name, priority)) for name, priority in arrivals.items()}
        await asyncio.sleep(0)
    tasks["gone"].cancel()  # just as its turn has come
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    assert order == ["stop", "a", "b"]


async def test_a_stop_and_another_place_pass_a_backlog_that_hangs():
    started, never = asyncio.Queue(), asyncio.Event()

    async def work(key):
        started.put_nowait((key[1], current_priority.get()))
        await never.wait()
        return Requeue()

    def lane(key, is_urgent):
        return Lane(Priority.URGENT if is_urgent else Priority.SUBMIT, key[0])

    queue = WorkQueue(work, first_retry=1, longest_retry=1, lane_of=lane)
    for number in range(1000):
        queue.add(("hung", str(number)))
    queue.add(("hung", "999"), is_urgent=True)
    queue.add(("well", "other"))
    passes = [await started.get() for _ in range(26)]
    assert passes[-2:] == [("999", Priority.URGENT), ("other", Priority.SUBMIT)]
    assert (started.empty(), queue.depth) == (True, 1001)
    await queue.close()


def test_a_jobs_lane_follows_from_its_object():
    classes = {"main": BatchJobClassSpec.model_validate(class_spec("us-central1", "us-east4"))}
    submitted = {"attempts": [{"job": f"{PLACE}/jobs/j", "uid": "u"}]}

    def lane(spec=None, status=None, **metadata):
        job = {"metadata": {"namespace": "ml"} | metadata, "spec": spec or {}, "status": status or {}}
        return lane_of(job, classes, is_urgent=False)

    assert lane() == Lane(Priority.SUBMIT, PLACE)
    assert lane({"array": {"count": 20_000}}) == Lane(Priority.SUBMIT, PLACE, is_large=True)
    assert lane({"machines": [{"zones": ["us-east4-a"]}]}).place.endswith("/us-east4")
    assert lane({"className": "absent"}) == Lane(Priority.SUBMIT, "")
    assert lane(status=submitted) == Lane(Priority.FOLLOW, PLACE)
    assert (
        lane({"cancel": True}, submitted)
        == lane(status=submitted, deletionTimestamp="now")
        == Lane(Priority.URGENT, PLACE)
    )


async def test_few_large_objects_are_worked_on_at_once_and_a_place_that_hangs_leaves_turns_for_others():
    turns, inside, release = LargeObjects(), [], asyncio.Event()

    async def hang(place):
        async with turns.turn(place):
            inside.append(place)
            await release.wait()

    tasks = [asyncio.create_task(hang(place)) for place in ["hung"] * 20 + list("abcdefghij")]
    await asyncio.sleep(0)
    assert inside == ["hung", "hung", *"abcdef"]
    release.set()
    await asyncio.gather(*tasks)


async def test_namespaces_take_turns_at_a_gate_however_urgent_and_many_their_calls():
    gate, order = Gate(1), []

    async def enter(namespace, priority, is_shared=False):
        current_namespace.set(namespace)
        current_priority.set(priority)
        with for_everyone() if is_shared else nullcontext():
            async with gate:
                order.append("shared" if is_shared else namespace)

    async with gate:
        arrivals = [("flood", Priority.URGENT)] * 50 + [("flood", Priority.SUBMIT, True), ("other", Priority.SUBMIT)]
        tasks = [asyncio.create_task(enter(*arrival)) for arrival in arrivals]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    assert order == ["shared", "flood", "other"] + ["flood"] * 49


async def test_a_namespace_that_has_been_idle_goes_ahead_of_the_busy_ones_but_not_for_long():
    gate, order = Gate(1), []

    async def enter(namespace):
        current_namespace.set(namespace)
        async with gate:
            order.append(namespace)
            if len(order) == 200:
                tasks.extend(asyncio.create_task(enter("idle")) for _ in range(50))
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(enter(f"busy-{number % 4}")) for number in range(400)]
    await asyncio.gather(*tasks)
    await asyncio.gather(*tasks)
    assert order[200:210] == ["idle"] * 10
    assert set(Counter(order[220:320]).values()) == {20}


async def test_a_namespace_passes_anothers_backlog_in_the_same_lane_and_then_shares_the_workers():
    started, finish = asyncio.Queue(), {"flood": asyncio.Semaphore(0), "other": asyncio.Semaphore(0)}

    async def work(key):
        started.put_nowait(current_namespace.get())
        await finish[key[0]].acquire()
        return Requeue()

    queue = WorkQueue(work, first_retry=1, longest_retry=1, lane_of=lambda *_: Lane(Priority.SUBMIT, PLACE))
    for namespace in finish:
        for number in range(1000):
            queue.add((namespace, str(number)))
    assert [await started.get() for _ in range(25)] == ["flood"] * 24 + ["other"]
    for _ in range(11):  # the first only brings the lane back to its size
        finish["flood"].release()
    assert [await started.get() for _ in range(10)] == ["flood", "other"] * 5
    assert (started.empty(), queue.depth) == (True, 1989)
    await queue.close()
