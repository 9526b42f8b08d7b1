"""Batch's REST API: turns an HTTP request into the gRPC call that it stands for, and the reply into JSON."""

import re
from typing import NamedTuple

from google.protobuf import json_format

from batchwarden.emulator.errors import Json, invalid
from batchwarden.emulator.messages import Message
from batchwarden.emulator.transport.http_server import HttpRequest

_LOCATION = "projects/[^/]+/locations/[^/]+"
_JOB = f"{_LOCATION}/jobs/[^/:]+"
_GROUP = f"{_JOB}/taskGroups/[^/]+"
_ROUTES = {
    "CreateJob": ("POST", f"(?P<parent>{_LOCATION})/jobs"),
    "ListJobs": ("GET", f"(?P<parent>{_LOCATION})/jobs"),
    "GetJob": ("GET", f"(?P<name>{_JOB})"),
    "DeleteJob": ("DELETE", f"(?P<name>{_JOB})"),
    "CancelJob": ("POST", f"(?P<name>{_JOB}):cancel"),
    "ListTasks": ("GET", f"(?P<parent>{_GROUP})/tasks"),
    "GetTask": ("GET", f"(?P<name>{_GROUP}/tasks/[^/]+)"),
    "ListLocations": ("GET", "(?P<name>projects/[^/]+)/locations"),
    "GetOperation": ("GET", f"(?P<name>{_LOCATION}/operations/[^/]+)"),
}
# Every Google API takes these, with or without a leading $.
_SYSTEM_PARAMETERS = {"alt", "prettyPrint", "fields", "key", "quotaUser", "userProject", ".xgafv"}


class Route(NamedTuple):
    method: str
    path_fields: dict[str, str]

    def read(self, http: HttpRequest, request: Message) -> Message:
        fields: Json = {key: value for key, value in http.query.items() if key.lstrip("$") not in _SYSTEM_PARAMETERS}
        fields |= {"job": http.json()} if self.method == "CreateJob" else http.json()
        try:
            return json_format.ParseDict(fields | self.path_fields, request)
        except (json_format.ParseError, TypeError, ValueError) as error:
            raise invalid(f"Invalid JSON payload received. {str(error).splitlines()[0]}") from None


def batch_route(http: HttpRequest) -> Route | None:
    for method, (verb, pattern) in _ROUTES.items():
        if verb == http.verb and (match := re.fullmatch(f"/v1/{pattern}", http.path)):
            return Route(method, match.groupdict())
    return None


def to_json(reply: Message, http: HttpRequest) -> Json:
    alt = http.query.get("$alt") or http.query.get("alt", "")
    return json_format.MessageToDict(reply, use_integers_for_enums="enum-encoding=int" in alt)
