"""The one rule that charges a failed try, whether it is a lone task's, a gang's or an index's."""

import pytest

from batchwarden.api.job import Retry
from batchwarden.api.vocabulary import Cause
from batchwarden.policy.diagnosis.diagnosis import Finding
from batchwarden.policy.retry.budgets import RetryTerms, charge
from batchwarden.policy.retry.usage import Usage
from tests.support.arrays import by_index
from tests.support.manifests import SPOT
from tests.support.simulation import Simulation

GROW = {"growMemory": {"max": "8Gi"}}
FATAL = {"exitCodes": [{"codes": [2], "treatAs": "Fatal"}]}
AS_PREEMPTED = {"exitCodes": [{"codes": [75], "treatAs": "Preempted"}]}
SPENT = "RetriesExhausted"


@pytest.mark.parametrize(
    ("cause", "code", "retry", "terms", "before", "expected"),
    [
        ("Preempted", 50001, {}, {}, Usage(4), (Usage(5), "preemptions", None)),
        ("Preempted", 50001, {}, {}, Usage(5), (Usage(6), "preemptions", SPENT)),
        ("Preempted", 50001, {}, {"can_leave_spot": True}, Usage(5), (Usage(6), "preemptions", None)),
        ("HostError", 50003, {}, {"can_leave_spot": True}, Usage(0, 3), (Usage(0, 4), "hostErrors", SPENT)),
        ("ApplicationError", 1, {}, {}, Usage(), (Usage(0, 0, 1), "failures", SPENT)),
        ("ApplicationError", 2, FATAL | {"failures": 9}, {}, Usage(), (Usage(), None, "FatalExitCode")),
        ("ApplicationError", 75, AS_PREEMPTED, {}, Usage(), (Usage(1), "preemptions", None)),
        ("OutOfMemory", 137, GROW, {}, Usage(), (Usage(0, 0, 0, 4096), "growMemory", None)),
        ("OutOfMemory", 137, GROW, {"most_memory_mib": 3000}, Usage(), (Usage(0, 0, 0, 3000), "growMemory", None)),
        ("OutOfMemory", 137, GROW, {"most_memory_off_spot_mib": 2048}, Usage(6), (Usage(6, 0, 1), "failures", SPENT)),
        ("OutOfMemory", 137, GROW, {"share_mib": 3000}, Usage(), (Usage(0, 0, 0, 6000), "growMemory", None)),
        ("OutOfMemory", 137, GROW, {"has_started": False}, Usage(), (Usage(0, 0, 1), "failures", SPENT)),
        ("Unresponsive", 50002, GROW, {}, Usage(), (Usage(0, 0, 0, 4096), "growMemory", None)),
        ("Unresponsive", 50002, GROW, {"most_memory_mib": 2048}, Usage(), (Usage(0, 1), "hostErrors", None)),
        ("Unresponsive", 50002, GROW, {"charges_silence": True}, Usage(), (Usage(0, 1, 0, 4096), "hostErrors", None)),
        ("Unresponsive", 50004, GROW, {}, Usage(), (Usage(0, 1), "hostErrors", None)),
    ],
)
def test_charge(cause, code, retry, terms, before, expected):
    terms = RetryTerms(Retry.model_validate(retry), 1, 2048, **{"can_leave_spot": False} | terms)
    result = charge(Finding(Cause(cause), "It failed.", code), before, terms)
    assert (result.usage, result.charged_to, result.verdict and result.verdict.reason) == expected


@pytest.mark.parametrize("codes", [(50001, 0), (1, 1, 0), (1, 1, 1), (50003, 137, 0), (75, 2), (50002, 50001, 50001)])
def test_a_lone_task_and_an_array_of_one_are_charged_alike(codes):
    retry = {"preemptions": 1, "failures": 2, "exitCodes": FATAL["exitCodes"] + AS_PREEMPTED["exitCodes"]} | GROW
    lone, array = (
        Simulation({"jobs": [by_index("0", *codes)]}, machines=[SPOT], retry=retry, **shape).run()
        for shape in ({}, {"array": {"count": 1}})
    )
    assert any(dict(lone.budgets_used).values())
    assert (lone.phase, lone.budgets_used, lone.last_attempt.memory) == (
        array.phase,
        array.budgets_used,
        array.last_attempt.memory,
    )
