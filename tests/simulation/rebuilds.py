"""The events of a seed in which objects are lost: a rebuild, a restore, a stripped finalizer, and months going by."""

from batchwarden.api import CRON_KIND, JOB_KIND
from tests.simulation.truth import RESTORE_LABEL, is_held

DAY = 86400
_KEPT_BY_VELERO = ("namespace", "name", "labels", "annotations", "finalizers")


class Rebuilds:
    """Part of `Scenario`."""

    def wipe(self):
        keys = [key for key in self.sim.api.jobs if key in self.git]
        self._replace_cluster(*(lambda key=key: self._apply(key) for key in keys), self._apply_cron)

    def back_up(self):
        """The backup is restored a little later, by when it may be out of date."""
        api = self.sim.api
        jobs = [job for job in api.jobs.values() if "deletionTimestamp" not in job["metadata"] and not is_held(job)]
        backup = [*jobs, *api.crons.values()]
        self._soon(lambda: self._restore(backup))

    def strip_and_delete(self):
        """As `kubectl replace` and then `kubectl delete` do. The operator may put the finalizer back in between."""
        api = self.sim.api

        def delete():
            if key in api.jobs and api is self.sim.api:
                self.sim.trace("user", f"deletes {key[1]}")
                api.delete(api.jobs[key])

        if (key := self._pick()) and "deletionTimestamp" not in api.jobs[key]["metadata"]:
            self.sim.trace("user", f"strips the finalizer of {key[1]}")
            if self.rng.random() < 0.3:
                self.crash()
            api.write_finalizers(api.jobs[key], [])
            if self.rng.random() < 0.7:
                delete()
            else:
                self.sim.agenda.after(0.05, delete)
            if self.rng.random() < 0.4:
                self._soon(lambda: self._apply(key))

    def outlive_batchs_records(self):
        """For a cluster whose runs have all ended. An operator looks at them on day 46, and it is lost on day 70."""
        self.sim.leap(46 * DAY)
        self.sim.run(300)
        self.sim.leap(24 * DAY)
        promises, remembered = self.sim.promises, {state.name for state in self.sim.cloud.states()}
        promises.seen["expired"] += sum(job.state.name not in remembered for job in promises.jobs)
        self.rng.choice([self.wipe, self.back_up])()

    def _replace_cluster(self, *arrivals):
        seconds = self.rng.uniform(45, 120)
        self.sim.wipe(seconds)
        self._up_at = self.sim.agenda.now + seconds
        for arrival in (*(lambda name=name: self._apply_class(name) for name in self.classes), *arrivals):
            self.sim.agenda.after(self.sim.weather.trouble_for(seconds, seconds + 3), self._act, arrival)

    def _restore(self, backup):
        name, with_status = f"restore-{next(self._serials)}", self.rng.random() < 0.6

        def restore_all():
            for body in backup:
                self._restore_one(body, name, with_status)

        self._replace_cluster(restore_all)

    def _restore_one(self, body, restore, with_status):
        api, key = self.sim.api, (body["metadata"]["namespace"], body["metadata"]["name"])
        if key in (api.jobs if body["kind"] == JOB_KIND else api.crons):
            return
        metadata = {field: body["metadata"][field] for field in _KEPT_BY_VELERO if field in body["metadata"]}
        metadata["labels"] = metadata.get("labels", {}) | {RESTORE_LABEL: restore}
        if body["kind"] == CRON_KIND:
            self.cron = body["spec"].copy()
        elif key in self.git:
            self.git[key] = body["spec"]
        self.sim.trace("user", f"restores {key[1]}, {'with' if with_status else 'without'} its status: {body['spec']}")
        uid = api.apply(body | {"metadata": metadata})["metadata"]["uid"]

        def write_status():
            stored = (api.jobs if body["kind"] == JOB_KIND else api.crons).get(key)
            if api is self.sim.api and stored and stored["metadata"]["uid"] == uid:
                self.sim.caller = None
                api.write_status(stored, body["status"])
                self.sim.check()

        if with_status and body["status"]["observedGeneration"] > 0:
            self.sim.agenda.after(self.sim.weather.trouble_for(0, self.rng.choice([0, 0.5])), write_status)
