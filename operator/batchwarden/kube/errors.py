"""What can go wrong with a call to the API server."""

import json


class ClusterError(Exception):
    """The API server could not be reached, or refused."""

    def __init__(self, message: str, status: int = 0, explanation: str = "") -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 if there was no answer."""
        self.explanation = explanation or message
        """The server's own sentence, if it gave one."""


class NoCluster(ClusterError):
    """The kubeconfig, or the pod's service account, gives no usable server and credentials."""


class Refused(ClusterError):
    """The request is invalid or forbidden."""


class Conflict(ClusterError):
    """The object has changed since it was read."""


class Gone(ClusterError):
    """There is no such object, or no such kind."""


_OF_STATUS = {400: Refused, 403: Refused, 404: Gone, 409: Conflict, 413: Refused, 422: Refused}


def error_of(status: int, reason: str | None, body: str) -> ClusterError:
    try:
        explanation = str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        explanation = ""
    return _OF_STATUS.get(status, ClusterError)(f"{status} {reason}: {body}".strip(), status, explanation)
