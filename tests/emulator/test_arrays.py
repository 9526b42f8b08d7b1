"""Rules that follow an index from job to job, and jobs with many task environments."""

import pytest

from batchwarden.emulator.errors import WorldError
from tests.emulator.support import DAY, RUNNING_AT, SCRIPT, Sim, job, name, refused, request

FAILS_ONCE = {"outcomesBy": "TASK_INDEX", "outcomes": [{"exitCode": 1}, {"exitCode": 0}]}


def array(indexes, spec=None, group=None, **fields):
    environments = [{"variables": {"TASK_INDEX": str(index)}} for index in indexes]
    return job(spec=spec, group={"task_environments": environments, **(group or {})}, **fields)


def play(sim, job_id, body):
    """Runs a job to its end, and gives the first letter of each task's state."""
    sim.create(job_id, body)
    sim.clock.now += DAY
    return "".join(state[0] for state in sim.task_states(job_id))


@pytest.mark.parametrize(
    ("env", "states"),
    [
        ({"TASK_INDEX": "*[02468]"}, "SFSF"),
        ({"TASK_INDEX": "*[02468]", "TASK_ATTEMPT": 1}, "SFSF"),
        ({"TASK_INDEX": "*[02468]", "TASK_ATTEMPT": "2"}, "SSSS"),
        ({"TASK_INDEX": [7, "2?"]}, "FSFF"),
        ({"BATCH_TASK_INDEX": "0", "STEP": "align"}, "FSSS"),
        ({"UNSET": "*"}, "SSSS"),
    ],
)
def test_a_rule_matches_the_whole_environment(env, states):
    sim = Sim(jobs=[{"match": {"env": env}, "outcomes": [{"exitCode": 1}]}])
    spec = {
        "environment": {"variables": {"TASK_ATTEMPT": "1", "TASK_INDEX": "0"}},
        "runnables": [SCRIPT | {"environment": {"variables": {"STEP": "align"}}}],
    }
    assert play(sim, "j", array([7, 10, 21, 22], spec)) == states


def test_outcomes_are_counted_across_jobs():
    sim = Sim(jobs=[{"match": {"env": {"TASK_INDEX": "*[02468]"}}, **FAILS_ONCE}])
    assert play(sim, "first", array([0, 1, 2])) == "FSF"
    assert play(sim, "second", array([4, 2, 0, 3])) == "FSSS"
    assert play(sim, "third", array([4, 6], {"max_retry_count": 1})) == "SS"
    assert [sim.exit_codes("third", index) for index in (0, 1)] == [[], [1]]


def test_a_label_keeps_the_counts_of_runs_apart():
    sim = Sim(jobs=[FAILS_ONCE | {"outcomesByLabel": "run"}])
    states = [play(sim, f"j{n}", array([0], labels={"run": run})) for n, run in enumerate("abab")]
    assert states == ["F", "F", "S", "S"]


@pytest.mark.parametrize(("after", "codes"), [("1h", [1]), ("never", [])])
def test_a_try_that_is_cut_short_keeps_its_outcome(after, codes):
    sim = Sim(jobs=[FAILS_ONCE | {"outcomes": [{"exitCode": 1, "after": after}, {}]}])
    sim.create("first", array([0]))
    sim.at(RUNNING_AT).cancel("first")
    play(sim.at(DAY), "second", array([0]))
    assert sim.exit_codes("second") == codes


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ({"outcomesByLabel": "run"}, "needs outcomesBy"),
        ({"match": {"env": {"A": "b"}}, "schedulingError": {}}, "remove match.taskIndexes and match.env"),
        ({"match": {"env": {"A": []}}}, "match.env.A"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rule, advice):
    with pytest.raises(WorldError, match=advice):
        Sim().cloud.add_rule(rule)


def test_the_size_limit_counts_json():
    body = array(range(30_000))
    assert request("CreateJob", job=body).ByteSize() < 1_000_000
    with refused("INVALID_ARGUMENT", "exceeds the limit of 1048576"):
        Sim().create("j", body)


def test_state_filters_page_through_a_large_array():
    rules = [{"match": {"env": {"TASK_INDEX": "*[02468]"}}, "outcomes": [{"exitCode": 1}]}]
    sim = Sim(jobs=[*rules, {"match": {"env": {"TASK_INDEX": "*1"}}, "outcomes": [{"after": "never"}]}])
    sim.create("j", array(range(20_000), group={"task_count_per_node": 20}))
    sim.at(DAY)
    for state, expected in {"FAILED": range(0, 20_000, 2), "RUNNING": range(1, 20_000, 10)}.items():
        query = {"parent": f"{name('j')}/taskGroups/group0", "filter": f"State={state}", "page_size": 500}
        pages = [sim.cloud.list_tasks(request("ListTasks", **query))]
        while token := pages[-1].next_page_token:
            pages.append(sim.cloud.list_tasks(request("ListTasks", page_token=token, **query)))
        assert [int(task.name.rpartition("/")[2]) for page in pages for task in page.tasks] == list(expected)
