"""A job's states, and the moves between them."""

from collections.abc import Callable
from functools import partial

from batchwarden.emulator.apis.logs import Logs
from batchwarden.emulator.batch import texts
from batchwarden.emulator.batch.state import STOPPING, Blocker, JobState, Vm
from batchwarden.emulator.batch.tasks import TaskRunner
from batchwarden.emulator.compute.fleet import Fleet
from batchwarden.emulator.conditions import Conditions
from batchwarden.emulator.local.execution import obstacle
from batchwarden.emulator.names import project_number
from batchwarden.emulator.timeline import Timeline
from batchwarden.emulator.world import Timing

Step = Callable[[JobState], None]


class Lifecycle:
    """Each job has named timers: `step` (its next move), `error`, `requeue` and `limit`."""

    def __init__(
        self, timeline: Timeline, conditions: Conditions, logs: Logs, on_cancelled: Step, on_gone: Step
    ) -> None:
        self._timeline = timeline
        self._conditions = conditions
        self._on_cancelled = on_cancelled
        self._on_gone = on_gone
        self._held_stops: dict[JobState, None] | None = None
        self.fleet = Fleet(timeline, conditions, self._wake)
        self.tasks = TaskRunner(timeline, conditions, self.fleet, logs, self._progress)

    @property
    def _timing(self) -> Timing:
        return self._conditions.world.timing

    # Queueing

    def admit(self, job: JobState) -> None:
        needs_hosts = job.message.task_groups[0].require_hosts_file
        job.awaits_all_vms = needs_hosts and self._conditions.world.hosts_file_waits_for_all_vms
        self._set_timer(job, "step", self._timing.schedule, self._schedule)
        self._set_timer(job, "limit", self._timing.queue_limit, self._reach_queue_limit)

    def _schedule(self, job: JobState) -> None:
        if job.executed and (reason := obstacle(job)):
            self._end(job, "FAILED", texts.cannot_execute(reason))
        elif not self.fleet.has_machine_type(job):
            project, region, _ = job.name
            description = texts.machine_type_not_found(
                job.plan.shape.machine.name,
                job.message.uid,
                project_number(project),
                region,
                job.plan.zones[0],
            )
            self._end(job, "FAILED", description)
        elif blocker := self.fleet.precheck(job):
            if not job.blocker:
                job.add_event("OPERATIONAL_INFO", blocker.description, self._timeline.now)
            job.blocker = blocker
            self.fleet.wait(job, blocker)
        else:
            self._unblock(job)
            self._move(job, "SCHEDULED")
            job.report_instances()
            self._provision(job)

    def _begin_requeue(self, job: JobState) -> None:
        self._unblock(job)
        self._move(job, "SCHEDULED_PENDING_QUEUED")
        self._set_timer(job, "step", self._timing.schedule, self._requeue)

    def _requeue(self, job: JobState) -> None:
        self._move(job, "QUEUED")
        if job.past_queue_limit:
            self._fail(job)
        else:
            self._set_timer(job, "step", self._timing.schedule, self._schedule)

    def _reach_queue_limit(self, job: JobState) -> None:
        job.past_queue_limit = True
        if job.phase == "QUEUED":
            self._fail(job)
        elif job.phase == "SCHEDULED" and not job.vms:
            self._begin_requeue(job)
        elif job.awaits_all_vms and job.blocker:
            self._fail(job)

    # Getting VMs

    def _wake(self, job: JobState) -> None:
        if job.phase == "QUEUED":
            self._schedule(job)
        else:
            self._provision(job)

    def _provision(self, job: JobState) -> None:
        while len(job.vms) < job.wanted_vms:
            if blocker := self.fleet.blocker(job):
                self._block(job, blocker)
                return
            vm = self.fleet.create_vm(job)
            boot_time = self._conditions.scaled(self._timing.boot)
            vm.boot = self._timeline.after(boot_time, partial(self._vm_booted, job, vm))
        self._unblock(job)

    def _block(self, job: JobState, blocker: Blocker) -> None:
        self.fleet.wait(job, blocker)
        if blocker != job.blocker:
            job.blocker = blocker
            self._set_timer(job, "error", self._timing.error_after, self._report_blocker)
        if job.phase != "SCHEDULED" or job.vms or blocker.fatal:
            self._clear_timers(job, "requeue")
        elif "requeue" not in job.timers:
            self._set_timer(job, "requeue", self._timing.requeue_after, self._begin_requeue)

    def _unblock(self, job: JobState) -> None:
        job.blocker = None
        self.fleet.stop_waiting(job)
        self._clear_timers(job, "error", "requeue")

    def _report_blocker(self, job: JobState) -> None:
        # Look again, since by now a different quota may be the one that is short.
        job.blocker = blocker = self.fleet.blocker(job)
        if blocker:
            job.add_event("OPERATIONAL_INFO", blocker.description, self._timeline.now)
        if blocker and blocker.fatal:
            self._unblock(job)
            self._move(job, "SCHEDULED_PENDING_FAILED")
            self._set_timer(job, "step", self._timing.schedule, self._fail)
        else:
            self._provision(job)

    # Running

    def _vm_booted(self, job: JobState, vm: Vm) -> None:
        job.vms_with_room[vm] = None
        self._progress(job)

    def _progress(self, job: JobState) -> None:
        if job.phase in STOPPING:
            return
        self.tasks.start_pending(job)
        if job.phase == "SCHEDULED" and job.record.task_starts:
            self._move(job, "RUNNING")
            job.running_since = self._timeline.now
            limit = self._timing.run_limit / (2 if job.plan.short_run_limit else 1)
            # Real work is no faster in a faster world.
            self._set_timer(job, "limit", limit * (self._conditions.world.speed if job.executed else 1), self._fail)
        if self.tasks.is_over(job):
            state = "FAILED" if job.first_failure else "SUCCEEDED"
            self._end(job, state, texts.job_moved(job.numbered_name, job.phase, state) + job.first_failure)
            return
        while job.idle_vms and len(job.vms) > job.wanted_vms:
            self.fleet.remove_vm(job, next(reversed(job.idle_vms)))
        self._provision(job)

    # Stopping. Tasks that are running may still end by themselves, but none starts.

    def cancel(self, job: JobState) -> None:
        self._begin_stop(job, "CANCELLATION_IN_PROGRESS", self._timing.cancel)

    def delete(self, job: JobState) -> None:
        self._begin_stop(job, "DELETION_IN_PROGRESS", self._timing.delete)

    def hold_stops(self) -> None:
        if self._held_stops is None:
            self._held_stops = {}

    def release_stops(self) -> None:
        held, self._held_stops = self._held_stops, None
        for job in held or ():
            self._finish_stop(job)

    def _begin_stop(self, job: JobState, phase: str, duration: float) -> None:
        if self._held_stops:
            self._held_stops.pop(job, None)
        self._unblock(job)
        self._clear_timers(job, "limit")
        self._move(job, phase)
        self._set_timer(job, "step", duration, self._finish_stop)

    def _finish_stop(self, job: JobState) -> None:
        if self._held_stops is not None:
            self._held_stops[job] = None
        elif job.phase == "CANCELLATION_IN_PROGRESS":
            self._end(job, "CANCELLED")
            self._on_cancelled(job)
        else:
            self._release(job)
            self._on_gone(job)

    # Ending

    def _fail(self, job: JobState) -> None:
        self._end(job, "FAILED")

    def _end(self, job: JobState, state: str, description: str = "") -> None:
        self._release(job)
        self._move(job, state, description)
        self._set_timer(job, "step", self._timing.retention, self._on_gone)

    def _release(self, job: JobState) -> None:
        self._unblock(job)
        self._clear_timers(job, "step", "limit")
        self.tasks.abandon(job)
        for vm in list(job.vms):
            self.fleet.remove_vm(job, vm)
        if job.record.ended_at is None:
            job.record.ended_at = self._timeline.now

    def _move(self, job: JobState, phase: str, description: str = "") -> None:
        description = description or texts.job_moved(job.numbered_name, job.phase, phase)
        job.set_phase(phase, description, self._timeline.now)

    def _set_timer(self, job: JobState, name: str, seconds: float, step: Step) -> None:
        self._clear_timers(job, name)
        job.timers[name] = self._timeline.after(self._conditions.scaled(seconds), partial(step, job))

    def _clear_timers(self, job: JobState, *names: str) -> None:
        for name in names:
            if timer := job.timers.pop(name, None):
                timer.cancel()
