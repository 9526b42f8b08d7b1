"""Log lines, as text or as kopf's JSON objects."""

import logging
import time
from contextvars import ContextVar
from datetime import UTC, datetime

import kopf

current_job: ContextVar[tuple[str, str] | None] = ContextVar("current_job", default=None)
"""The namespace and name of the object that this task works on."""


def about(key: tuple[str, str], reason: str | None = None) -> dict[str, object]:
    """For a log call's `extra`. A record's own `name` is its logger's, so the formatter renames `object_name`."""
    fields: dict[str, object] = {"namespace": key[0], "object_name": key[1]}
    if reason:
        fields["reason"] = reason
    return fields


def set_up_logging(*, as_json: bool) -> None:
    kopf.configure(quiet=True, log_format=kopf.LogFormat.JSON)
    handler = logging.getLogger().handlers[-1]
    if as_json:
        # kopf's formatter is python-json-logger's, and kopf.configure has no way to pass it these two options.
        renamed = {"object_name": "name", "exc_info": "exception"}
        vars(handler.formatter).update(rename_fields=renamed, timestamp=False)
        handler.addFilter(_add_fields)
    else:
        text = logging.Formatter("%(asctime)s.%(msecs)03dZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
        text.converter = time.gmtime
        handler.setFormatter(text)
    logging.captureWarnings(True)
    logging.getLogger("batchwarden").setLevel(logging.INFO)
    logging.getLogger("asyncio").propagate = True  # kopf hides it, and with it the exceptions that nobody caught
    # Of kopf's own lines, only a handler's failure is kept. The operator reports a failed watch itself, and once:
    # kopf does so at every retry, and quotes the connection, with any proxy's password.
    logging.getLogger("kopf").setLevel(logging.CRITICAL)
    logging.getLogger("kopf.objects").setLevel(logging.ERROR)
    logging.getLogger("kopf.activities").setLevel(logging.ERROR)


def _add_fields(record: logging.LogRecord) -> bool:
    """kopf's formatter prints every attribute that is added to a record."""
    record.time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    record.severity = record.levelname  # as Cloud Logging spells it, which kopf's own `warn` is not
    record.logger = record.name
    key = current_job.get()
    if reference := getattr(record, "k8s_ref", None):
        key = reference["namespace"], reference["name"]
    if key and not hasattr(record, "object_name"):
        vars(record).update(about(key))
    return True
