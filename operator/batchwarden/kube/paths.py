"""Where the API server keeps things."""

from typing import NamedTuple
from urllib.parse import urlencode

from batchwarden.api import API_VERSION


def path_of(plural: str, namespace: str | None = None, name: str = "", api: str = API_VERSION) -> str:
    collection = f"/apis/{api}/namespaces/{namespace}/{plural}" if namespace else f"/apis/{api}/{plural}"
    return f"{collection}/{name}" if name else collection


def with_query(path: str, **query: str | None) -> str:
    """Leaves out what is None."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


class Target(NamedTuple):
    resource: str
    """As RBAC and the metrics name it, such as batchjobs/status."""
    path: str

    @classmethod
    def of(cls, resource: str, namespace: str | None = None, name: str = "", api: str = API_VERSION) -> "Target":
        plural, slash, subresource = resource.partition("/")
        return cls(resource, path_of(plural, namespace, name, api) + slash + subresource)
