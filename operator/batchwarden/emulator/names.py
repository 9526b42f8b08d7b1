"""Resource names, and the two ways to name a project."""

import hashlib
import re
from typing import NamedTuple

from batchwarden.emulator.errors import invalid_field

ALL_REGIONS = "-"
GROUP = "group0"
REGION = re.compile(r"[a-z]+-[a-z]+[0-9]+")
PROJECT = r"[a-z0-9][a-z0-9.:-]*"

_LOCATION = rf"projects/({PROJECT})/locations/([^/]+)"
_FORMS = {
    "location": (re.compile(_LOCATION), ""),
    "job": (re.compile(_LOCATION + r"/jobs/([^/]+)"), "/jobs/{job}"),
    "group": (re.compile(_LOCATION + r"/jobs/([^/]+)/taskGroups/([^/]+)"), "/jobs/{job}/taskGroups/{group}"),
    "task": (
        re.compile(_LOCATION + r"/jobs/([^/]+)/taskGroups/([^/]+)/tasks/([^/]+)"),
        "/jobs/{job}/taskGroups/{group}/tasks/{task}",
    ),
    "operation": (re.compile(_LOCATION + r"/operations/([^/]+)"), "/operations/{operation}"),
}


def digest(*parts: object) -> str:
    """Hex digits that look random but depend only on the parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def project_number(project: str) -> str:
    return project if project.isdigit() else str(10**11 + int(digest(project), 16) % (9 * 10**11))


def compute_id(name: str) -> str:
    """A Compute Engine resource's id: a 64-bit number, which JSON carries as a string."""
    return str(int(digest(name)[:15], 16))


def compute_url(project: str, path: str = "") -> str:
    return f"https://www.googleapis.com/compute/v1/projects/{project}/{path}".removesuffix("/")


class JobName(NamedTuple):
    project: str
    region: str
    id: str

    def __str__(self) -> str:
        return f"projects/{self.project}/locations/{self.region}/jobs/{self.id}"

    def numbered(self) -> str:
        """The name as events and errors spell it."""
        return str(self._replace(project=project_number(self.project)))


class Names:
    """Splits names, and maps a project number that was handed out back to its id."""

    def __init__(self) -> None:
        self._ids: dict[str, str] = {}

    def remember(self, project: str) -> None:
        self._ids.setdefault(project_number(project), project)

    def project_id(self, project: str) -> str:
        return self._ids.get(project, project)

    def split(self, form: str, field: str, name: str) -> tuple[str, ...]:
        pattern, tail = _FORMS[form]
        match = pattern.fullmatch(name)
        if not match:
            expected = "projects/{project}/locations/{location}" + tail
            raise invalid_field(field, f'"{name}" is not matching the expected format: {expected}')
        project, *rest = match.groups()
        return (self.project_id(project), *rest)
