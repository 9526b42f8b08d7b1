"""What is stored of a status when its object, by an edit or from before the size limit, leaves too little room."""

from collections.abc import Iterator

from batchwarden.api import Body
from batchwarden.api.size import ETCD_BYTES, stored_bytes
from batchwarden.api.status import BatchJobStatus
from batchwarden.api.vocabulary import Reason
from batchwarden.policy.admission.classes import Obstacle
from batchwarden.policy.events import Event

NO_ROOM = Obstacle(Reason.INVALID_SPEC, "The object has grown too large for its status to record another attempt.")
NOT_STORED = Event(
    "StatusNotStored",
    "The object is too large for its status to be written, so the status is out of date. Remove annotations or labels.",
    is_warning=True,
)

_SHORTENED = "The object is too large for its whole status."
# For etcd's own overhead, and for the write that cancels or deletes the object.
_SPARE_BYTES = 4096
_HISTORY = ("attempts", "attempt", "refusals", "indexFailures", "blockedBy", "classTerms", "metDependencies")
_ENDING = ("observedGeneration", "phase", "reason", "completionTime", "installation", "run", "definition")
_INDEXES = ("succeededIndexes", "failedIndexes")
_SHORT_INDEXES = 100


def forms_to_store(status: BatchJobStatus, body: Body) -> Iterator[Body]:
    """Each is smaller than the last. Until the run has ended, they lack only what no decision reads."""
    form = status.to_json()
    if stored_bytes(body | {"status": form}) <= ETCD_BYTES - _SPARE_BYTES:
        yield form
    conditions = [condition | {"message": ""} for condition in form["conditions"]]
    form = {key: value for key, value in form.items() if key != "links"}
    yield (form := form | {"conditions": conditions, "warning": _SHORTENED})
    if status.phase.is_final:
        yield {key: value for key, value in form.items() if key not in _HISTORY}
        indexes = {key: form[key] for key in _INDEXES if 0 < len(form.get(key, "")) <= _SHORT_INDEXES}
        ending = {key: form[key] for key in _ENDING if key in form} | indexes | {"message": _SHORTENED}
        yield ending | {"conditions": conditions}
        yield ending
