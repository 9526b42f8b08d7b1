"""What can go wrong with a call to the API server."""

import json
from contextlib import suppress


class ClusterError(Exception):
    """The API server could not be reached, or refused."""

    def __init__(self, message: str, status: int = 0, explanation: str = "", object_name: str = "") -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 if there was no answer."""
        self.explanation = explanation or message
        """The server's own sentence, if it gave one."""
        self.object_name = object_name
        """Empty in the 404 of a whole kind."""


class NoCluster(ClusterError):
    """The kubeconfig, or the pod's service account, gives no usable server and credentials."""


class NoContext(NoCluster):
    """What to do about it depends on the command."""


class PluginFailed(NoCluster):
    """The kubeconfig's credential plugin gave no credential."""


class Refused(ClusterError):
    """The request is invalid or forbidden."""


class TooLarge(Refused):
    """The write would make the object larger than etcd stores."""


class Conflict(ClusterError):
    """The object has changed since it was read."""


class Gone(ClusterError):
    """There is no such object, or no such kind."""


_OF_STATUS = {400: Refused, 403: Refused, 404: Gone, 409: Conflict, 413: TooLarge, 422: Refused}
# etcd's refusal, and that of the API server's client for it, come as a 500.
_TOO_LARGE = ("etcdserver: request is too large", "trying to send message larger than max")


def error_of(status: int, reason: str | None, body: str) -> ClusterError:
    explanation, object_name = f"the API server answered {status}: {' '.join(body.split())[:300]}", ""
    with suppress(ValueError, KeyError, TypeError):
        answer = json.loads(body)
        explanation = str(answer["message"])
        object_name = answer["details"]["name"]
    is_too_large = status == 500 and any(words in body for words in _TOO_LARGE)
    kind = TooLarge if is_too_large else _OF_STATUS.get(status, ClusterError)
    return kind(f"{status} {reason}: {body}".strip(), status, explanation, object_name)
