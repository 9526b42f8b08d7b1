"""The long-running operations that CancelJob and DeleteJob return."""

from collections import defaultdict

from google.protobuf import empty_pb2

from batchwarden.emulator.batch.state import JobState
from batchwarden.emulator.errors import not_found
from batchwarden.emulator.messages import CancelJobResponse, Message, Operation, OperationMetadata, set_seconds
from batchwarden.emulator.names import digest


class Operations:
    def __init__(self) -> None:
        self._started = 0
        self._by_name: dict[str, Message] = {}
        self._pending: defaultdict[JobState, list[Message]] = defaultdict(list)

    def start(self, job: JobState, verb: str, now: float) -> Message:
        self._started += 1
        project, region, _ = job.name
        operation_id = f"operation-{self._started:010d}-{digest(job.message.uid, self._started)[:8]}"
        operation = Operation(name=f"projects/{project}/locations/{region}/operations/{operation_id}")
        metadata = OperationMetadata(target=str(job.name), verb=verb, api_version="v1")
        set_seconds(metadata.create_time, now)
        operation.metadata.Pack(metadata)
        self._by_name[operation.name] = operation
        self._pending[job].append(operation)
        return operation

    def complete(self, job: JobState, now: float) -> None:
        for operation in self._pending.pop(job, ()):
            metadata = OperationMetadata.FromString(operation.metadata.value)
            set_seconds(metadata.end_time, now)
            operation.metadata.Pack(metadata)
            operation.response.Pack(CancelJobResponse() if metadata.verb == "cancel" else empty_pb2.Empty())
            operation.done = True

    def get(self, name: str) -> Message:
        if name not in self._by_name:
            raise not_found(name)
        return self._by_name[name]
