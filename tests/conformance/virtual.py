"""Runs `conformance` against the emulator over real gRPC, on a clock that jumps whenever no call is in flight."""

import asyncio
import selectors
from functools import cache

import grpc
from google.cloud.batch_v1 import BatchServiceAsyncClient
from google.cloud.batch_v1.services.batch_service.transports import BatchServiceGrpcAsyncIOTransport

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.conformance.jobs import render_all
from batchwarden.conformance.session import find_out
from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.gcp.connection import Endpoints
from batchwarden.gcp.rest import NoRestApi

RUN = "0123456789ab"
CLASS = {
    "project": "zebra-project",
    "serviceAccount": "okapi@zebra-project.iam.gserviceaccount.com",
    "impersonate": "narwhal@zebra-project.iam.gserviceaccount.com",
    "network": "quokka-net",
    "regions": [{"name": "europe-west4", "subnetwork": "axolotl-subnet"}],
    "labels": {"team": "pangolin"},
}
_START = 1_800_000_000


class Clock(selectors.DefaultSelector, grpc.aio.UnaryUnaryClientInterceptor):
    now = 0.0
    calls_in_flight = 0

    def select(self, timeout=None):
        if self.calls_in_flight or timeout is None:
            return super().select(0 if timeout == 0 else None)
        if not (ready := super().select(0)):
            self.now += timeout
        return ready

    async def intercept_unary_unary(self, continuation, details, request):
        self.calls_in_flight += 1
        try:
            return await (await continuation(details, request))
        finally:
            self.calls_in_flight -= 1


def requests_for(**changes):
    return render_all("tapir", BatchJobClassSpec.model_validate(CLASS | changes), "debian", RUN)


usual_requests = cache(requests_for)


class Project:
    def __init__(self, world=None):
        self.clock = Clock()
        self.emulator = Emulator(World.model_validate(world or {}), clock=lambda: _START + self.clock.now)
        self.cloud = self.emulator.cloud

    def find_out(self, requests=None, progress=lambda line: None, poll_seconds=20, spec=CLASS):
        async def connect():
            options = [("grpc.enable_http_proxy", 0)]
            channel = grpc.aio.insecure_channel(self.emulator.address, options, interceptors=[self.clock])
            return BatchServiceAsyncClient(transport=BatchServiceGrpcAsyncIOTransport(channel=channel))

        def new_loop():
            loop = asyncio.SelectorEventLoop(self.clock)
            loop.time = lambda: self.clock.now
            return loop

        endpoints, job_class = Endpoints(connect, NoRestApi(), "a test"), BatchJobClassSpec.model_validate(spec)
        with self.emulator, asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(find_out(endpoints, job_class, requests or usual_requests(), RUN, progress, poll_seconds))

    def live_jobs(self):
        return [record.name for record in self.cloud.history() if record.ended_at is None]


def unusual(findings):
    """What was observed, or why nothing was, in each row that doesn't agree."""
    assert findings.error is None
    return {row.id: getattr(row.observed, "reason", row.observed) for row in findings.rows if row.result != "agrees"}
