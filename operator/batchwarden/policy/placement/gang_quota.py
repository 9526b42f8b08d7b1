"""Whether quota covers every node of a gang now, counting the gangs admitted or held before it."""

from collections import defaultdict
from datetime import datetime

from batchwarden.api.candidate import Candidate
from batchwarden.api.status import Blocker
from batchwarden.api.vocabulary import Cause
from batchwarden.machines.quota import QuotaKey, draws, shares_quota
from batchwarden.policy.placement.refusals import name_quota
from batchwarden.policy.placement.situation import Situation


def gang_shortage(situation: Situation, candidate: Candidate, now: datetime) -> Blocker | None:
    snapshot, spec = situation.snapshot, situation.spec

    def blocker(metric: str, limit: float | None, problem: str) -> Blocker:
        message = f"{name_quota(metric, candidate.region)} {problem}."
        return Blocker(
            cause=Cause.QUOTA_EXCEEDED,
            metric=metric,
            limit=limit,
            region=candidate.region,
            since=now,
            message=message,
        )

    claimed: dict[QuotaKey, float] = defaultdict(float)
    unreported: dict[QuotaKey, float] = defaultdict(float)
    for gang in (*snapshot.other_gangs, *snapshot.held_gangs):
        # Usage is unknown for some quotas, but a gang that is stuck half-way shows that nothing is free.
        if gang.short_of and shares_quota(gang.short_of, gang.candidate, candidate):
            return blocker(gang.short_of, None, "doesn't yet have room for another gang that came first")
        for key, amount in _taken_by(situation, gang.candidate, gang.task_cpu_milli, gang.nodes).items():
            claimed[key] += amount
            if not gang.assembled_at or gang.assembled_at > snapshot.quotas[key].read_at:
                unreported[key] += amount

    for key, need in _taken_by(situation, candidate, spec.task.cpu_milli, spec.nodes).items():
        allowance = snapshot.quotas[key]
        if need > allowance.limit - max(claimed[key], (allowance.usage or 0) + unreported[key]):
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
