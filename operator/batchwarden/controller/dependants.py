"""Keeps the status of each dependency that a job waits for, and wakes the job when one changes."""

from collections import defaultdict
from collections.abc import Callable

from batchwarden.controller import Key
from batchwarden.controller.jobs import JobCache
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import Gone
from batchwarden.policy.admission.dependencies import DependencyStatus, dependency_status
from batchwarden.policy.job import Job

View = dict[str, DependencyStatus | None]


class Dependants:
    def __init__(self, jobs: JobCache, cluster: Cluster, wake: Callable[[Key], None]) -> None:
        self._jobs = jobs
        self._cluster = cluster
        self._wake = wake
        self._views: dict[Key, View] = {}
        self._runs: dict[Key, str] = {}
        self._waiting_on: defaultdict[Key, set[Key]] = defaultdict(set)

    def track(self, job: Job) -> None:
        key, namespace = job.key, job.identity.namespace
        names = [wanted.name for wanted in job.spec.depends_on] if job.awaits_dependencies else []
        is_same_run = self._runs.get(key, job.identity.run) == job.identity.run
        known = self._views.get(key, {}) if is_same_run else {}
        if is_same_run and list(known) == names:
            return
        self.forget(key)
        for name in names:
            self._runs[key] = job.identity.run
            status = known.get(name) or dependency_status(self._jobs.get((namespace, name)))
            self._views.setdefault(key, {})[name] = status
            self._waiting_on[namespace, name].add(key)

    def forget(self, key: Key) -> None:
        self._runs.pop(key, None)
        for name in self._views.pop(key, ()):
            self._waiting_on[key[0], name].discard(key)
            if not self._waiting_on[key[0], name]:
                del self._waiting_on[key[0], name]

    async def verify(self, job: Job) -> None:
        """The watch may lag, so the API server is asked before the job starts, fails or reports a missing one."""
        self.track(job)
        view = self._views.get(job.key, {})
        have_all_ended = all(other is None or other.ending for other in view.values())
        for name, other in list(view.items()):
            if other is None or (other.ending and (have_all_ended or not other.has_succeeded)):
                await self._reread((job.identity.namespace, name))

    def dependencies_of(self, job: Job) -> View:
        """The job's dependencies, and whatever those wait for in turn."""
        found = dict(self._views.get(job.key, {}))
        unexplored = list(found.values())
        while unexplored:
            other = unexplored.pop()
            for name in set(other.waits_for if other else ()) - found.keys():
                found[name] = dependency_status(self._jobs.get((job.identity.namespace, name)))
                unexplored.append(found[name])
        return found

    def pass_on(self, key: Key) -> None:
        """Wakes the dependants of a job that has changed or gone. They remember a success after its object goes."""
        if key not in self._waiting_on:
            return
        news = dependency_status(self._jobs.get(key))
        for dependant in sorted(self._waiting_on[key]):
            view = self._views[dependant]
            before = view[key[1]]
            if news != before and not (news is None and before and before.has_succeeded):
                view[key[1]] = news
                self._wake(dependant)

    def have_yet_to_note(self, key: Key) -> bool:
        statuses = ((self._jobs.get(other) or {}).get("status", {}) for other in self._waiting_on.get(key, ()))
        return any(all(met["name"] != key[1] for met in status.get("metDependencies", ())) for status in statuses)

    async def _reread(self, key: Key) -> None:
        cached = self._jobs.get(key)
        try:
            is_news = self._jobs.offer(await self._cluster.get_job(*key))
        except Gone:
            is_news = cached is not None
            if cached:
                self._jobs.remove(cached)
        if is_news:
            self._wake(key)
        self.pass_on(key)
