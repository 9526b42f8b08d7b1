"""A schedule's finished jobs. It may keep thousands, so each is read once, into the little that decisions need."""

from datetime import datetime
from typing import NamedTuple

from batchwarden.api import JOB_KIND, Body
from batchwarden.policy.cron.children import Child


class PastJob(NamedTuple):
    """They sort oldest first."""

    time: datetime
    name: str
    uid: str
    version: str
    owner: str
    """The uid of its schedule."""
    succeeded_at: datetime | None

    def reference(self, namespace: str) -> Body:
        """Enough of the object to delete it."""
        metadata = {"namespace": namespace, "name": self.name, "uid": self.uid, "resourceVersion": self.version}
        return {"kind": JOB_KIND, "metadata": metadata}


def as_past_job(child: Child, owner: str) -> PastJob | None:
    """None unless the job counts towards a history limit."""
    if not child.is_finished or child.is_deleted:
        return None
    version = child.body["metadata"]["resourceVersion"]
    return PastJob(child.time, child.name, child.uid, version, owner, child.succeeded_at)
