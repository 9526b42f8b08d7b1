"""Reads what an earlier release stored, and puts its Batch jobs back in the emulator."""

import json
from pathlib import Path

from google.cloud import batch_v1
from google.protobuf.json_format import ParseDict

FORMAT_1 = {path.stem: path for path in sorted((Path(__file__).parent / "1").glob("*.json"))}


def load(name):
    return json.loads(FORMAT_1[name].read_bytes())


def of_kind(capture, kind):
    return [body for body in capture["objects"] if body["kind"] == kind]


def create_request(batch_job):
    return ParseDict(batch_job["request"], batch_v1.CreateJobRequest.pb()())


def as_captured(cloud, capture):
    """Whether the emulator's jobs are the captured ones, in the captured states."""
    now = [
        (job.name, job.uid, batch_v1.JobStatus.State(job.status.state).name, job.status.task_groups["group0"].counts)
        for job in cloud.jobs()
    ]
    return now == [(job["name"], job["uid"], job["state"], job["tasks"]) for job in capture["batchJobs"]]
