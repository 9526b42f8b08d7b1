"""A status may have been edited, or restored into another namespace, and the operator may have yet to see that."""

from pydantic import ValidationError

from batchwarden.api import Body
from batchwarden.api.status import BatchJobStatus
from batchwarden.api.vocabulary import Reason
from batchwarden.policy.identity import identity_of
from batchwarden.policy.origin import origin_of
from batchwarden.policy.stored_status import read_status

# The kinds of error that a status can have although its CRD accepts it: a number or time that is out of bounds.
_LET_THROUGH = ("greater_than", "less_than", "datetime")


def as_the_operator_reads(body: Body) -> Body:
    """The object, with only as much of its status as the operator will believe."""
    stored, metadata = body.get("status") or {}, body["metadata"]
    if "installation" not in stored or _is_newer_than_the_plugin(stored):
        return body
    identity = identity_of(stored["installation"], metadata, body["spec"])
    status = read_status(body, identity, origin_of(identity, metadata, cluster="", cluster_created=None))
    if status.reason == Reason.STATUS_UNREADABLE and not status.written_for:
        status.observed_generation = metadata["generation"]
    return body | {"status": status.model_dump(mode="json", by_alias=True, exclude_none=True)}


def _is_newer_than_the_plugin(stored: Body) -> bool:
    """The API server has checked it against its CRD."""
    try:
        BatchJobStatus.model_validate(stored)
    except ValidationError as error:
        return not all(detail["type"].startswith(_LET_THROUGH) for detail in error.errors())
    return False
