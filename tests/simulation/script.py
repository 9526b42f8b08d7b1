"""A simulation that a test scripts."""

from batchwarden.api import CLASS_KIND, CRON_KIND, JOB_KIND
from tests.simulation.simulation import Simulation
from tests.support.conventions import FINAL
from tests.support.manifests import class_spec, manifest


class Script(Simulation):
    def set_class(self, *regions, **fields):
        spec = class_spec(*regions, namespaces=["ml"], labels={"team": "ml"}, **fields)
        return self.api.apply(manifest(CLASS_KIND, "ml", spec))

    def apply(self, name, **spec):
        return self.api.apply(manifest(JOB_KIND, name, {"task": {"script": f"echo {name}"}} | spec, namespace="ml"))

    def apply_cron(self, name, schedule, **spec):
        spec |= {"schedule": schedule, "jobTemplate": {"spec": {"task": {"script": f"echo {name}"}}}}
        return self.api.apply(manifest(CRON_KIND, name, spec, namespace="ml"))

    def status(self, name):
        return self.api.get("ml", name)["status"]

    def run_to(self, name, reason):
        assert self.run(3600, lambda: self.status(name)["reason"] == reason)
        return self.status(name)

    def finish(self, name):
        assert self.run(3600, lambda: self.status(name)["phase"] in FINAL)
        return self.status(name)
