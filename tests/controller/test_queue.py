import asyncio
from collections import Counter
from contextvars import ContextVar

from batchwarden.controller.lanes import Lane
from batchwarden.controller.queue import Requeue, WorkQueue
from batchwarden.pacing import Priority

A, B = ("ml", "a"), ("ml", "b")


async def test_a_key_added_many_times_while_it_is_worked_on_is_worked_on_once_more():
    started, proceed, passes = asyncio.Queue(), asyncio.Event(), []

    async def work(key):
        passes.append(key)
        started.put_nowait(key)
        await proceed.wait()
        return Requeue()

    queue = WorkQueue(work, first_retry=1, longest_retry=1)
    queue.add(A)
    await started.get()
    for key in (A, A, A, B):
        queue.add(key)
    assert await started.get() == B, "a key that hangs holds up no other"
    proceed.set()
    await started.get()
    await queue.close()
    assert passes == [A, B, A]


async def test_a_key_comes_back_after_an_exception_a_failure_and_a_timer():
    answers, done = [Requeue(after=0.001), Requeue(after=3600, failed=True), RuntimeError()], asyncio.Event()

    async def work(key):
        if not answers:
            done.set()
            return Requeue()
        if isinstance(answer := answers.pop(), Exception):
            raise answer
        return answer

    queue = WorkQueue(work, first_retry=0.001, longest_retry=0.01)
    queue.add(A)
    await asyncio.wait_for(done.wait(), 60)
    await queue.close()
    assert answers == []


async def test_a_caller_does_the_work_itself_until_the_lane_is_full_and_leaves_its_context_nowhere():
    body, proceed, passes = ContextVar("body", default=None), asyncio.Event(), asyncio.Queue()
    repeats = {("ml", "job-0"): 0.001}

    async def work(key):
        await proceed.wait()
        passes.put_nowait(body.get())
        return Requeue(after=repeats.pop(key, None))

    async def handle(key):
        body.set("a handler's")
        await queue.run_or_add(key)

    queue = WorkQueue(work, first_retry=1, longest_retry=1, lane_of=lambda *_: Lane(Priority.SUBMIT, "one"))
    handlers = [asyncio.create_task(handle(("ml", f"job-{number}"))) for number in range(100)]
    await handlers[-1]
    assert (sum(not handler.done() for handler in handlers), queue.depth) == (24, 100)
    proceed.set()
    assert Counter([await passes.get() for _ in range(101)]) == {"a handler's": 24, None: 77}
    await queue.close()
