"""Whether quota covers every node of a gang now, counting the gangs admitted or held before it."""

from collections import defaultdict

from batchwarden.api.candidate import Candidate
from batchwarden.api.status import Blocker
from batchwarden.api.vocabulary import Cause
from batchwarden.machines.quota import QuotaKey, draws, shares_quota
from batchwarden.policy.placement.refusals import name_quota
from batchwarden.policy.placement.situation import Situation


class GangQuota:
    """Adds up the other gangs once, since hundreds of candidates may be checked against them."""

    def __init__(self, situation: Situation) -> None:
        self._situation, snapshot = situation, situation.snapshot
        gangs = (*snapshot.other_gangs, *snapshot.held_gangs)
        # Usage is unknown for some quotas, but a gang that is stuck half-way shows that nothing is free.
        self._stuck = list(dict.fromkeys((gang.short_of, gang.candidate) for gang in gangs if gang.short_of))
        self._claimed: dict[QuotaKey, float] = defaultdict(float)
        self._unreported: dict[QuotaKey, float] = defaultdict(float)
        for gang in gangs:
            for key, amount in _taken_by(situation, gang.candidate, gang.task_cpu_milli, gang.nodes).items():
                self._claimed[key] += amount
                if not gang.assembled_at or gang.assembled_at > snapshot.quotas[key].read_at:
                    self._unreported[key] += amount

    def shortage(self, candidate: Candidate) -> Blocker | None:
        situation, spec = self._situation, self._situation.spec

        def blocker(metric: str, limit: float | None, problem: str) -> Blocker:
            return Blocker(
                cause=Cause.QUOTA_EXCEEDED,
                metric=metric,
                limit=limit,
                region=candidate.region,
                since=situation.now,
                message=f"{name_quota(metric, candidate.region)} {problem}.",
            )

        for metric, stuck_on in self._stuck:
            if shares_quota(metric, stuck_on, candidate):
                return blocker(metric, None, "doesn't yet have room for another gang that came first")
        for key, need in _taken_by(situation, candidate, spec.task.cpu_milli, spec.nodes).items():
            allowance = situation.snapshot.quotas[key]
            if need > allowance.limit - max(self._claimed[key], (allowance.usage or 0) + self._unreported[key]):
                problem = f"(limit {allowance.limit}) doesn't have the {need:g} free that the gang needs"
                return blocker(key.metric, allowance.limit, problem)
        return None


def fits_unused_quota(situation: Situation, candidate: Candidate) -> bool:
    needs = _taken_by(situation, candidate, situation.spec.task.cpu_milli, situation.spec.nodes)
    return all(need <= situation.snapshot.quotas[key].limit for key, need in needs.items())


def _taken_by(situation: Situation, candidate: Candidate, task_cpu_milli: int, nodes: int) -> dict[QuotaKey, float]:
    quotas = situation.snapshot.quotas
    each = draws(candidate, task_cpu_milli, quotas, external_ip=situation.job_class.spec.external_ip)
    return {key: amount * nodes for key, amount in each.items() if key in quotas}
