"""Batch's raw protobuf classes, which are far cheaper than the client's proto-plus wrappers."""

from typing import Any, TypeAlias

from google.cloud import batch_v1
from google.cloud.location import locations_pb2  # type: ignore[import-untyped, unused-ignore]
from google.longrunning import operations_pb2  # type: ignore[import-untyped, unused-ignore]

# The raw classes are built at import time, so a type checker cannot see their fields.
Message: TypeAlias = Any

Job: Any = batch_v1.Job.pb()
JobStatus: Any = batch_v1.JobStatus.pb()
Task: Any = batch_v1.Task.pb()
TaskStatus: Any = batch_v1.TaskStatus.pb()
TaskGroup: Any = batch_v1.TaskGroup.pb()
AllocationPolicy: Any = batch_v1.AllocationPolicy.pb()
LifecyclePolicy: Any = batch_v1.LifecyclePolicy.pb()
ListJobsResponse: Any = batch_v1.ListJobsResponse.pb()
ListTasksResponse: Any = batch_v1.ListTasksResponse.pb()
CancelJobResponse: Any = batch_v1.CancelJobResponse.pb()
OperationMetadata: Any = batch_v1.OperationMetadata.pb()
Operation: Any = operations_pb2.Operation
GetOperationRequest: Any = operations_pb2.GetOperationRequest
ListLocationsRequest: Any = locations_pb2.ListLocationsRequest
ListLocationsResponse: Any = locations_pb2.ListLocationsResponse


def clone(message: Message) -> Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def set_seconds(field: Message, seconds: float) -> None:
    """Fill a Timestamp or a Duration, to the microsecond."""
    field.seconds, micros = divmod(round(seconds * 1_000_000), 1_000_000)
    field.nanos = micros * 1000


def get_seconds(field: Message) -> float:
    return float(field.seconds + field.nanos / 1e9)


def instance_policy(job: Message) -> Message:
    """The one instance policy that Batch reads, or an empty one."""
    instances = job.allocation_policy.instances
    return instances[0].policy if instances else AllocationPolicy.InstancePolicy()


def provisioning_model(job: Message) -> str:
    model = instance_policy(job).provisioning_model or AllocationPolicy.STANDARD
    return str(AllocationPolicy.ProvisioningModel.Name(model))
