"""Keeps Batch's lists from filling the memory. They hold whole jobs, of up to 1 MB each, and take no field mask."""

import re
from functools import cached_property
from typing import Any

from google.cloud import batch_v1
from google.cloud.batch_v1.services.batch_service.transports import BatchServiceGrpcAsyncIOTransport
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

MAX_REPLY_BYTES = 16 * 2**20
"""gRPC drops a larger reply as soon as it has read its length."""

_LARGE_JOB_BYTES = 16 * 2**10
_Page = batch_v1.ListJobsResponse


def size_if_dropped(error: Exception) -> int | None:
    """The size of the reply, if that is why the call failed. Its code is the same as that of a rate limit."""
    found = re.search(r"Received message larger than max \((\d+) vs", str(error))
    return int(found[1]) if found else None


class Transport(BatchServiceGrpcAsyncIOTransport):
    @cached_property
    def list_jobs(self) -> Any:
        method = "/google.cloud.batch.v1.BatchService/ListJobs"
        return self.grpc_channel.unary_unary(method, batch_v1.ListJobsRequest.serialize, _read_page)


def _read_page(data: bytes) -> Any:
    """One job at a time, and a large one without its indexes and steps, which no reader of a list needs.

    An array of 20,000 is 0.5 MB as it arrives, and 15 times that once it is parsed.
    """
    page = _Page.pb()()
    fields: Any = UnknownFieldSet(Empty.FromString(data))
    for field in fields:
        known = page.DESCRIPTOR.fields_by_number.get(field.field_number)
        match known and known.name:
            case "jobs":
                page.jobs.add().MergeFromString(_abridged(field.data))
            case "next_page_token":
                page.next_page_token = field.data.decode()
            case "unreachable":
                page.unreachable.append(field.data.decode())
    return _Page.wrap(page)


def _abridged(data: bytes) -> bytes:
    if len(data) < _LARGE_JOB_BYTES:
        return data
    job = batch_v1.Job.pb().FromString(data)
    for group in job.task_groups:
        group.ClearField("task_environments")
        group.task_spec.ClearField("runnables")
    return bytes(job.SerializeToString())
