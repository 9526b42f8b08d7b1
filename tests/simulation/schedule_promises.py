"""The promises of CronBatchJobs. Their jobs are held to every other promise too, each scheduled time as one run."""

import math
from dataclasses import dataclass, field

from batchwarden.api import CANCEL_ANNOTATION, CRON_LABEL, RECREATED_ANNOTATION
from batchwarden.policy.cron.children import short_name
from tests.simulation.truth import Object, scheduled_time, seconds_at

NO_TIME_TWICE = "No scheduled time runs twice"
NO_OVERLAP = "Forbid and Replace never overlap"
DUE_TIMES_FIRE = "A due time fires"


@dataclass(eq=False)
class Cron:
    """One CronBatchJob. Its schedule is `*/N * * * *`, and only `suspend` is ever edited."""

    body: dict
    edited_at: float
    excused_until: float
    """Times up to this one need not run: they came before it was created or resumed."""
    jobs: dict[float, Object] = field(default_factory=dict)
    """Those that were released, by scheduled time."""

    @property
    def policy(self):
        return self.body["spec"].get("concurrencyPolicy", "Allow")

    @property
    def unfinished(self):
        return [job for job in self.jobs.values() if not (job.is_gone or job.is_final)]

    def newest_time(self, now):
        period = 60 * int(self.body["spec"]["schedule"].split()[0].removeprefix("*/"))
        return now // period * period


class SchedulePromises:
    def __init__(self, sim, require, seen):
        self.crons = {}
        """By name, those of the present cluster."""
        self._sim, self._require, self._seen = sim, require, seen

    def note_cron(self, body):
        now, metadata = self._sim.agenda.now, body["metadata"]
        if metadata["name"] not in self.crons:
            self.crons[metadata["name"]] = Cron(body, now, excused_until=now, jobs=self._restored_jobs())
        cron = self.crons[metadata["name"]]
        if metadata["generation"] != cron.body["metadata"]["generation"]:
            cron.edited_at = now
        cursor, had_one = body.get("status", {}).get("cursor"), "cursor" in cron.body.get("status", {})
        if cursor and not had_one and self._sim.caller is None:  # restored, perhaps from a clock that was ahead
            cron.excused_until = max(cron.excused_until, seconds_at(cursor["time"]))
        cron.body = body
        if status := body.get("status"):
            self._seen[status["reason"]] += 1

    def _restored_jobs(self):
        """They are restored before their schedule."""
        present = [job for job in self._sim.promises.objects.values() if job.is_restored and not job.is_gone]
        return {seconds_at(time): job for job in present if (time := scheduled_time(job.spec))}

    def note_release(self, job):
        cron = self.crons[job.body["metadata"]["ownerReferences"][0]["name"]]
        time = seconds_at(scheduled_time(job.spec))
        self._require(NO_TIME_TWICE, time not in cron.jobs, f"{job.name} is released again")
        if job.wanted.live:
            self._seen["created again"] += 1
        elif RECREATED_ANNOTATION in job.body["metadata"]["annotations"]:
            self._require(NO_TIME_TWICE, job.wanted.jobs, f"{job.name} is created again, and never ran")
        else:
            others = [other.name for other in cron.unfinished] + [other.id for other in self._live_jobs(cron)]
            self._require(NO_OVERLAP, cron.policy == "Allow" or not others, f"{job.name} is released beside {others}")
            self._seen[f"scheduled under {cron.policy}"] += 1
        cron.jobs[time] = job

    def _batch_jobs(self, cron):
        """From any cluster, whether or not they have objects."""
        name = short_name(cron.body)
        jobs = (job for job in self._sim.promises.jobs if not job.is_placeholder)
        return [job for job in jobs if job.order.owner.body["metadata"].get("labels", {}).get(CRON_LABEL) == name]

    def _live_jobs(self, cron):
        return [job for job in self._batch_jobs(cron) if job.is_live]

    def check(self, heeded):
        """Times go by the leader's clock, since it has no other."""
        sim = self._sim
        for name, cron in self.crons.items():
            is_edited = cron.body["metadata"]["generation"] > 1
            if is_edited and cron.edited_at >= heeded:
                cron.excused_until = max(cron.excused_until, sim.agenda.now + sim.leaders_skew)
            elif not cron.body["spec"].get("suspend") and max(cron.edited_at, sim.clock_changed_at) < heeded:
                due = cron.newest_time(heeded + sim.leaders_skew)
                has_fired = due <= max(cron.excused_until, max(cron.jobs, default=-math.inf))
                story = f"{name} has no job for second {due:.0f}"
                may_wait = _must_wait(cron, heeded) or self._waits_for_a_job_with_no_object(cron, heeded)
                self._require(DUE_TIMES_FIRE, has_fired or may_wait or self._waits_for_its_class(cron, heeded), story)

    def _waits_for_its_class(self, cron, heeded):
        """Without it, the schedule can't ask Batch whether an earlier cluster's job still runs."""
        is_back = self._sim.promises.class_edited_at >= heeded
        is_shown = cron.body["status"].get("reason") == "SearchFailed"
        return cron.policy != "Allow" and (is_back or (is_shown and self._sim.promises.lacks_a_class(cron)))

    def _waits_for_a_job_with_no_object(self, cron, heeded):
        """Its end wakes nothing, so the schedule asks again with a backoff."""
        since = heeded - 6 * self._sim.poll
        lost = (job for job in self._batch_jobs(cron) if job.keeper.cluster != self._sim.api.name)
        return cron.policy != "Allow" and any(job.is_live or job.order.run.changed_at >= since for job in lost)


def _must_wait(cron, heeded):
    if cron.policy == "Allow":
        return False
    if any(job.changed_at >= heeded for job in cron.jobs.values()):
        return True
    return any(cron.policy == "Forbid" or _is_being_stopped(job) for job in cron.unfinished)


def _is_being_stopped(job):
    metadata = job.body["metadata"]
    return CANCEL_ANNOTATION in metadata.get("annotations", {}) or "deletionTimestamp" in metadata
