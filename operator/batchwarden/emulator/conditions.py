"""The world as it stands now: the file, plus the changes that a test has made since."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from batchwarden.emulator.batch.environment import whole_environment
from batchwarden.emulator.batch.state import JobState, Series, TaskState
from batchwarden.emulator.compute.metrics import GLOBAL_METRICS, VmShape
from batchwarden.emulator.errors import WorldError
from batchwarden.emulator.sections import parse
from batchwarden.emulator.world import Match, Region, Rule, Stockout, World

_UNLIMITED = Region()
_GOOGLES_REGIONS = (
    *("africa-south1", "asia-east1", "asia-east2", "asia-northeast1", "asia-northeast2", "asia-northeast3"),
    *("asia-south1", "asia-south2", "asia-southeast1", "asia-southeast2", "australia-southeast1"),
    *("australia-southeast2", "europe-central2", "europe-north1", "europe-north2", "europe-southwest1"),
    *("europe-west1", "europe-west2", "europe-west3", "europe-west4", "europe-west6", "europe-west8"),
    *("europe-west9", "europe-west10", "europe-west12", "me-central1", "me-central2", "me-west1"),
    *("northamerica-northeast1", "northamerica-northeast2", "northamerica-south1", "southamerica-east1"),
    *("southamerica-west1", "us-central1", "us-east1", "us-east4", "us-east5", "us-south1"),
    *("us-west1", "us-west2", "us-west3", "us-west4"),
)
# In a world without `regions`, Compute Engine's long replies about every region are kept to these.
_WELL_KNOWN_REGIONS = (
    *("asia-east1", "asia-southeast1", "europe-west1", "europe-west4"),
    *("us-central1", "us-east1", "us-east4", "us-east5", "us-west1"),
)


class Conditions:
    def __init__(self, world: World, now: float) -> None:
        self.reset(world, now)

    def reset(self, world: World, now: float) -> None:
        self.world = world
        self.global_quotas = dict(world.global_quotas)
        self.outages = world.outages
        self._regions = dict(world.regions or {})
        self._stockouts_since = dict.fromkeys(self._regions, now)
        self._rules = list(world.jobs)
        self.outcomes_used: Counter[Series] = Counter()

    def scaled(self, seconds: float) -> float:
        """How long a world duration takes on the clock."""
        return seconds / self.world.speed

    def all_regions(self) -> Collection[str]:
        return _GOOGLES_REGIONS if self.world.regions is None else self._regions.keys()

    def has_region(self, name: str) -> bool:
        return name in self.all_regions()

    def region(self, name: str) -> Region:
        return self._regions.get(name, _UNLIMITED)

    def zones(self, region: str) -> list[str]:
        return [f"{region}-{letter}" for letter in self.region(region).zones]

    def listed_regions(self) -> list[str]:
        return sorted({*self._regions, *(_WELL_KNOWN_REGIONS if self.world.regions is None else ())})

    def set_outages(self, outages: list[dict[str, Any]]) -> None:
        self.outages = parse(World, {"outages": outages}, "set_outages").outages

    def unreachable_regions(self) -> list[str]:
        return [name for name, region in self._regions.items() if region.unreachable]

    def add_rule(self, rule: Mapping[str, Any]) -> None:
        self._rules.insert(0, parse(Rule, dict(rule), "add_rule"))

    def set_quota(self, region: str | None, metric: str, limit: float | None) -> None:
        is_global = region is None or metric in GLOBAL_METRICS
        quotas: dict[str, float | None] = {
            **(self.global_quotas if is_global else self.region(region or "").quotas),
            metric: limit,
        }
        limited = {name: value for name, value in quotas.items() if value is not None}
        if is_global:
            self.global_quotas = parse(World, {"globalQuotas": limited}, "set_quota").global_quotas
        else:
            self._change_region(region or "", "set_quota", quotas=limited)

    def set_stockouts(self, region: str, stockouts: list[dict[str, Any]], now: float) -> None:
        self._change_region(region, "set_stockouts", stockouts=stockouts)
        self._stockouts_since[region] = now

    def _change_region(self, name: str, source: str, **changes: object) -> None:
        if not self.has_region(name):
            raise WorldError(f"{source}: the world has no region {name!r}")
        self._regions[name] = parse(Region, self.region(name).model_dump() | changes, source)

    def stockout_ends(self) -> Iterator[float]:
        for name, region in self._regions.items():
            yield from (self._end(name, stockout) for stockout in region.stockouts)

    def stockout(self, shape: VmShape, zone: str, now: float) -> Stockout | None:
        for stockout in self.region(shape.region).stockouts:
            if (
                now < self._end(shape.region, stockout)
                and stockout.provisioning in (None, shape.provisioning)
                and (stockout.zones is None or zone[-1] in stockout.zones)
                and any(fnmatchcase(shape.machine.name, glob) for glob in stockout.machine_types)
            ):
                return stockout
        return None

    def _end(self, region: str, stockout: Stockout) -> float:
        return self._stockouts_since[region] + self.scaled(stockout.until)

    def rule(self, job: JobState, task: TaskState | None = None) -> Rule | None:
        """The first rule that matches a task's next try or, with no task, the job as a whole."""
        return next((rule for rule in self._rules if _matches(rule.match, job, task)), None)


def _matches(match: Match, job: JobState, task: TaskState | None) -> bool:
    return _matches_job(match, job) and (_matches_task(match, job, task) if task else not match.picks_tasks)


def _matches_task(match: Match, job: JobState, task: TaskState) -> bool:
    if match.task_indexes is not None and task.index not in match.task_indexes:
        return False
    env = whole_environment(job.message, task.index, task.tries) if match.env else {}
    return all(key in env and any(fnmatchcase(env[key], glob) for glob in globs) for key, globs in match.env.items())


def _matches_job(match: Match, job: JobState) -> bool:
    labels = job.message.labels
    return (
        fnmatchcase(job.name.id, match.id)
        and fnmatchcase(job.name.project, match.project)
        and fnmatchcase(job.name.region, match.region)
        and fnmatchcase(job.plan.shape.machine.name, match.machine_type)
        and match.provisioning in (None, job.plan.shape.provisioning)
        and all(key in labels and fnmatchcase(labels[key], glob) for key, glob in match.labels.items())
    )
