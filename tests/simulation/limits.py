"""Random jobs and edits in classes with limits, judged by the emulator's own count of VMs.

To play more seeds than `make test` does: python -m tests.simulation.limits FIRST COUNT. One seed alone is traced.
"""

import itertools
import math
import random
import sys
from collections import Counter, defaultdict

from batchwarden.api import CLASS_KIND, JOB_KIND
from tests.simulation.simulation import Simulation
from tests.support.conventions import FINAL, is_placeholder
from tests.support.manifests import FLUX, class_spec, exits, manifest, types

WITHIN_LIMITS = "Live VMs stay within the limits"
NOBODY_STARVES = "Nobody in line starves"
NAMESPACES = ("ads", "bio", "cad")
# An edit to a class takes a moment to reach the operator, and a CreateJob takes another to reach Batch.
_LAG = 5
_EDITING_SECONDS = 900
_PATIENCE = 8 * 3600
_ENOUGH_FOR_ANY_JOB = {"activeJobs": 1, "cpus": 16, "gpus": 4}
_T4 = [{"gpu": {"type": "nvidia-tesla-t4", "count": 1}}]


class Meter:
    """Stands where a simulation has its promises. It reads the emulator's VMs, and nothing that the operator says."""

    def __init__(self, sim):
        self.broken = {}
        self.seen = Counter()
        self._sim = sim
        self._limits = defaultdict(list)
        """For each class, its limits and since when."""

    def require(self, promise, holds, story):
        if not holds and promise not in self.broken:
            self.broken[promise] = story
            self._sim.trace("BROKEN", f"{promise}: {story}")

    def note_error(self, story):
        self.require("Nothing raises", False, story)

    def note_object(self, body, deleted):
        name = body["metadata"]["name"]
        if body["kind"] == CLASS_KIND:
            self._limits[name].append((self._sim.true_time(), body["spec"]["limits"]))
        elif status := body.get("status"):
            self._sim.trace("status", f"{name}: {status.get('reason')}: {status.get('message')}")
            self.seen["in line"] += "queuedFor" in status

    def note_leader(self, *_, **__):
        """Limits hold whoever leads, whatever is called and whichever cluster there is."""

    note_call = note_wipe = note_leader

    def check(self):
        scopes = defaultdict(list)
        for job in self._sim.cloud.states():
            if job.vms and not is_placeholder(job.record):
                labels = job.message.labels
                scopes[labels["batchwarden-class"], None].append(job)
                scopes[labels["batchwarden-class"], labels["batchwarden-namespace"]].append(job)
        for (class_name, namespace), jobs in scopes.items():
            with_gpus = [job for job in jobs if job.plan.shape.gpus]
            for resource, users, live in (
                ("activeJobs", jobs, len({job.message.labels["batchwarden-run"] for job in jobs})),
                ("cpus", jobs, sum(len(job.vms) * job.plan.shape.machine.cpus for job in jobs)),
                ("gpus", with_gpus, sum(len(job.vms) * job.plan.shape.gpus for job in with_gpus)),
            ):
                if users:
                    self._judge(class_name, namespace, resource, users, live)

    def _judge(self, class_name, namespace, resource, users, live):
        """To lower a limit stops nothing, so the limit that counts is the one that the newest job met."""
        admitted, history = users[-1].record.created_at, self._limits[class_name]
        ends = [time for time, _ in history[1:]] + [math.inf]
        met = [limits for (_, limits), end in zip(history, ends, strict=True) if end >= admitted - _LAG]
        limit = max((each["perNamespace"] if namespace else each).get(resource, math.inf) for each in met)
        self.seen[f"{resource} at {'a namespace' if namespace else 'a class'}'s limit"] += live == limit
        if live > limit:
            shares = {job.name.id: f"{len(job.vms)} x {job.plan.shape.machine.name}" for job in users}
            scope = f"{namespace} in {class_name}" if namespace else class_name
            self.require(WITHIN_LIMITS, False, f"{scope} has {live} {resource} of {limit}: {shares}")


class Tenants(Simulation):
    """Classes and jobs as they are in git, and what people do to them."""

    def __init__(self, *rules, **options):
        super().__init__({"jobs": list(rules)}, poll=60, **options)
        self.promises = Meter(self)
        self.classes, self.git = {}, {}
        self.labels = FLUX

    def set_class(self, name="main", **fields):
        spec = self.classes.get(name) or class_spec(default=name == "main", allowOrphan=True)
        spec = self.classes[name] = spec | fields
        spec["limits"] = {"perNamespace": {}} | spec["limits"]
        self.trace("admin", f"sets {fields} in class {name}")
        self.api.apply(manifest(CLASS_KIND, name, spec))

    def apply(self, key, **fields):
        spec = self.git.get(key, {"task": {"script": "true"}}) | fields
        spec = self.git[key] = {field: value for field, value in spec.items() if value is not None}
        self.trace("user", f"applies {'/'.join(key)}: {spec}")
        self.api.apply(manifest(JOB_KIND, key[1], spec, namespace=key[0], labels=self.labels))

    def delete(self, key, *, keeps_finalizer=True):
        self.trace("user", f"deletes {'/'.join(key)}{'' if keeps_finalizer else ', without its finalizer'}")
        del self.git[key]
        job = self.api.jobs[key]
        self.api.delete(job if keeps_finalizer else self.api.write_finalizers(job, []))

    def replace_status(self, key, status):
        self.trace("user", f"replaces the status of {'/'.join(key)}")
        self.api.write_status(self.api.jobs[key], status)

    def rebuild(self):
        """No job comes back by itself."""
        self.wipe(60)
        self.run(60)
        for name in self.classes:
            self.set_class(name)

    def status(self, key):
        return self.api.jobs[key]["status"]

    def is_unfinished(self, key):
        return key in self.api.jobs and self.status(key).get("phase") not in FINAL


class Seed:
    def __init__(self, sim, rng):
        self.sim, self.rng = sim, rng
        self._serials = itertools.count(1)

    def play(self):
        sim, rng = self.sim, self.rng
        for name in ("main", "other"):
            sim.set_class(name, limits=self._limits())
        for _ in range(rng.randint(3, 6)):
            self.add_job()
        edits = [self.add_job, self.redefine, self.edit_job, self.edit_class, self.delete] * 2
        edits += [self.spoil_status, self.restart, self.rebuild]
        while sim.agenda.now < _EDITING_SECONDS:
            sim.run(rng.choice([0.1, 5, 60, 120, 180]))
            rng.choice(edits)()
        self._let_every_job_run()
        sim.apply((rng.choice(NAMESPACES), "large"), machines=types("n2-standard-16"))
        self.keep_the_line_full(_PATIENCE)

    def add_job(self):
        key = self.rng.choice(NAMESPACES), f"job{next(self._serials)}"
        self.sim.apply(key, rerunOnChange=True, priority=self.rng.choice([0, 0, 10]), **self._definition())

    def redefine(self):
        if key := self._pick():
            self.sim.apply(key, **self._definition())

    def edit_job(self):
        if key := self._pick():
            rng, spec = self.rng, self.sim.git[key]
            edits = [{"suspend": not spec.get("suspend")}, {"task": spec["task"] | self._size()}, {"cancel": True}]
            edits += [{"machines": self._machines()}, {"priority": rng.choice([0, 20])}]
            if "array" in spec:
                edits += [{"array": spec["array"] | {"parallelism": rng.choice([1, 3, 50])}}] * 3
            self.sim.apply(key, **rng.choice(edits))

    def edit_class(self):
        name = self.rng.choice(["main", "main", "other"])
        hold = {"hold": not self.sim.classes[name].get("hold")}
        self.sim.set_class(name, **self.rng.choice([hold, {"limits": self._limits()}, {"limits": self._limits()}]))

    def delete(self):
        if key := self._pick():
            self.sim.apply(key, deletionPolicy=self.rng.choice(["Cancel", "Finish", "Orphan"]))
            self.sim.delete(key, keeps_finalizer=self.rng.random() < 0.7)

    def spoil_status(self):
        if (key := self._pick()) and (status := self.sim.status(key)).get("attempts"):
            self.sim.replace_status(key, self.rng.choice([{}, status | {"run": "nonsense"}]))

    def restart(self):
        if self.sim.leader:
            self.sim.crash(self.sim.leader)

    def rebuild(self):
        """A new job comes before the old ones, and some of those never do."""
        sim, rng = self.sim, self.rng
        sim.rebuild()
        earlier, sim.git = sim.git, {}
        self.add_job()
        for key, spec in earlier.items():
            sim.run(rng.choice([0, 0, 20]))
            if rng.random() < 0.8:
                sim.apply(key, **spec)

    def _let_every_job_run(self):
        def raised(limits):
            return {name: max(limits[name], least) for name, least in _ENOUGH_FOR_ANY_JOB.items() if name in limits}

        for name, spec in self.sim.classes.items():
            limits = raised(spec["limits"]) | {"perNamespace": raised(spec["limits"]["perNamespace"])}
            self.sim.set_class(name, hold=False, limits=limits)
        for key, spec in self.sim.git.items():
            if spec.get("suspend"):
                self.sim.apply(key, suspend=False)

    def keep_the_line_full(self, seconds):
        """Whenever a job is in line, so are small newer ones. It has its turn only if they can't keep passing it."""
        sim, small = self.sim, []
        waiting, end = list(sim.api.jobs), sim.agenda.now + seconds
        while (waiting := list(filter(sim.is_unfinished, waiting))) and sim.agenda.now < end:
            small = [key for key in small if not sim.status(key).get("attempts")]
            if len(small) < 2 and any("queuedFor" in sim.status(key) for key in waiting):
                small.append((self.rng.choice([*NAMESPACES, "new"]), f"small{next(self._serials)}"))
                sim.apply(small[-1], machines=types("n2-standard-4"))
            sim.run(60)
        stuck = {"/".join(key): sim.status(key).get("message") for key in waiting}
        sim.promises.require(NOBODY_STARVES, not stuck, f"these never finish: {stuck}")

    def _pick(self):
        keys = list(filter(self.sim.is_unfinished, self.sim.git))
        return self.rng.choice(keys) if keys else None

    def _limits(self):
        def amounts(chance):
            choices = {"activeJobs": [1, 2, 4], "cpus": [6, 8, 16, 21], "gpus": [0, 1, 2, 4]}
            return {name: self.rng.choice(values) for name, values in choices.items() if self.rng.random() < chance}

        return amounts(0.65) | {"perNamespace": amounts(0.3)}

    def _definition(self):
        rng = self.rng
        script = {"script": f"echo {next(self._serials)}"}
        steps = {"steps": [{"script": "serve", "background": True}, script]}
        shapes = [{}, {"gang": {"nodes": rng.randint(2, 4)}}, {"array": {"count": rng.choice([2, 7, 24])}}]
        return {
            "className": rng.choice(["main", "main", "main", "other"]),
            "task": rng.choice([script, script, steps]) | self._size(),
            "machines": self._machines(),
            "gang": None,
            "array": None,
        } | rng.choice(shapes)

    def _size(self):
        return {
            "cpu": self.rng.choice(["1m", "300m", "1100m", 2, 3]),
            "memory": self.rng.choice(["64Mi", "2Gi", "7Gi"]),
        }

    def _machines(self):
        spot = types("n2-standard-4", provisioning="Spot")
        return self.rng.choice([None, None, None, types("n2-*"), spot, types("g2-standard-4"), _T4])


def play(seed, show=None):
    """Returns the meter, with what was broken and what was seen."""
    rng = random.Random(f"limits {seed}")
    rules = exits(0, "10m", id="small*"), exits(50001, "1m", id="job[25]-*-1"), exits(0, rng.choice(["2m", "6m"]))
    with Tenants(*rules, seed=seed, show=show) as sim:
        Seed(sim, rng).play()
    return sim.promises


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failures, seen = 0, Counter()
    for number in range(first, first + count):
        meter = play(number, show=print if count == 1 else None)
        failures, seen = failures + bool(meter.broken), seen + meter.seen
        if meter.broken:
            print(number, meter.broken, flush=True)
    print(f"{failures} of {count} seeds broke a promise. Met: {dict(seen)}")
    sys.exit(bool(failures))
