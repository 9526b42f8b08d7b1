"""Every kopf handler.

The event handlers return nothing and leave kopf's `patch` alone, so kopf writes nothing to an object. Its patches
don't name a resourceVersion, and are sent only after the handler has returned: an attempt must be stored, under that
guard, before its Batch job is created.
"""

from dataclasses import dataclass
from typing import Any, cast

import kopf

from batchwarden.api import CLASS_PLURAL, CRON_PLURAL, GROUP, JOB_PLURAL, VERSION, Body
from batchwarden.controller.login import Login
from batchwarden.controller.operator import Operator
from batchwarden.kube.errors import NoCluster

_LOGIN_RETRY_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Memo:
    """What kopf passes to each handler."""

    operator: Operator
    login: Login


def make_registry(*, with_schedules: bool) -> kopf.OperatorRegistry:
    """Not kopf's default registry, which falls back on other ways to log in."""
    registry = kopf.OperatorRegistry()
    kopf.on.startup(registry=registry, errors=kopf.ErrorsMode.PERMANENT)(on_startup)
    kopf.on.cleanup(registry=registry, errors=kopf.ErrorsMode.PERMANENT)(on_cleanup)
    kopf.on.login(registry=registry, backoff=_LOGIN_RETRY_SECONDS)(on_login)
    kopf.on.event(GROUP, VERSION, JOB_PLURAL, registry=registry)(on_job_event)
    kopf.on.event(GROUP, VERSION, CLASS_PLURAL, registry=registry)(on_class_event)
    if with_schedules:
        kopf.on.event(GROUP, VERSION, CRON_PLURAL, registry=registry)(on_cron_event)
    return registry


async def on_startup(memo: Memo, **_: Any) -> None:
    await memo.operator.start()


async def on_cleanup(memo: Memo, **_: Any) -> None:
    await memo.operator.stop()


async def on_login(memo: Memo, **_: Any) -> kopf.AiohttpSession:
    """Called at the start, and whenever the API server refuses the credentials."""
    try:
        return await memo.login.new_session()
    except NoCluster as error:
        raise kopf.TemporaryError(str(error), delay=_LOGIN_RETRY_SECONDS) from error


async def on_job_event(event: kopf.RawEvent, memo: Memo, **_: Any) -> None:
    """Creates the Batch job, mirrors its status and applies the failure policy, by awaiting the reconcile."""
    if event["type"] is None:  # from a list, which doesn't say what was deleted since the last watch
        memo.operator.deletions.check_soon()
    job, deleted = cast(Body, event["object"]), event["type"] == "DELETED"
    if not deleted:
        memo.operator.schedules.jobs.on_event(job, is_from_a_list=event["type"] is None)
    await memo.operator.handle_job(job, deleted=deleted)


async def on_class_event(event: kopf.RawEvent, memo: Memo, **_: Any) -> None:
    # A list doesn't say which classes were deleted since the last watch.
    is_edit = event["type"] == "MODIFIED"
    memo.operator.note_class_change(cast(Body, event["object"]) if is_edit else None)


async def on_cron_event(event: kopf.RawEvent, memo: Memo, **_: Any) -> None:
    await memo.operator.schedules.handle_cron(cast(Body, event["object"]))
