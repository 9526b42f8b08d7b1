"""Several namespaces that share a class, under the whole controller on virtual time."""

from collections import Counter

from batchwarden.api import CLASS_KIND, JOB_KIND
from tests.simulation.simulation import Simulation
from tests.support.manifests import class_spec, job_spec, manifest


class Teams(Simulation):
    """It doesn't check the promises, since that goes over every job at every step."""

    def __init__(self, task_time="10m", poll=30, **world):
        super().__init__({"timing": {"run": task_time}} | world, poll=poll)
        self.writes = Counter()
        """By kind."""
        self.api.watchers[:] = [lambda body, deleted: self.writes.update([body["kind"]])]

    def __exit__(self, *error):
        super().__exit__(*error)
        assert not self.promises.broken, self.promises.broken

    def check(self):
        """The cloud catches up whenever it is called."""

    def set_class(self, name="shared", **fields):
        self.api.apply(manifest(CLASS_KIND, name, class_spec(**fields)))

    def apply(self, namespace, name, **spec):
        self.api.apply(manifest(JOB_KIND, name, job_spec(**spec), namespace=namespace))

    def apply_backlog(self, namespace, count, **spec):
        for number in range(count):
            self.apply(namespace, f"job-{number:04}", **spec)

    def status(self, namespace, name):
        return self.api.get(namespace, name)["status"]

    def class_status(self, name="shared"):
        return self.api.get(None, name, CLASS_KIND)["status"]

    def started(self):
        """The namespace and name of each Batch job's object, oldest first."""
        labels = (record.request.job.labels for record in self.cloud.history())
        return [(each["batchwarden-namespace"], each["batchwarden-name"]) for each in labels]

    def tasks_started(self):
        """By namespace."""
        counts = Counter()
        for record in self.cloud.history():
            counts[record.request.job.labels["batchwarden-namespace"]] += record.task_starts
        return counts
