"""The short run. A failure comes again with `python -m tests.simulation --seeds SEED --story`."""

import re
from pkgutil import resolve_name
from unittest.mock import patch

import pytest

from tests.simulation.breaks import BREAKS
from tests.simulation.faults import PARTS
from tests.simulation.job_checks import SpareBound
from tests.simulation.promises import BrokenPromiseError
from tests.simulation.tenant import LIVE, OTHERS, PODS
from tests.simulation.trial import Trial

SEEDS = (*range(32), 63, 115)  # those after the first 32 have each found a bug


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(seed):
    for decision in Trial(seed).run().setting.world.decisions:
        if " on the way for them, " in (sentence := decision.data["message"]):
            counts = [int(each) for each in re.findall(r"-?\d+", sentence.split(";")[1])]
            assert min(counts) >= 0 and sum(counts) == decision.data["inputs"]["unfinished"], sentence


def test_the_seeds_draw_every_fault_queue_and_pod():
    trials = [Trial(seed) for seed in SEEDS]
    assert {kind for trial in trials for kind in trial.kinds} == set(PARTS)
    tenants = [tenant for trial in trials for tenant in trial.setting.tenants]
    assert {each.kind for each in tenants} == {*LIVE, *OTHERS}
    assert {each.pods for each in tenants} == set(PODS)
    assert {each.fit for each in tenants} == {False, True}


def test_p1_can_fail_in_every_seed():
    create = resolve_name(target := "jobtide.strategies.jobs.act.create.start_jobs")

    def fill_the_maximum(turn, plan, count):
        create(turn, plan, turn.rules.jobs_max - turn.state.unfinished)

    with patch(target, fill_the_maximum):
        assert {seed: broken_promise(seed) for seed in SEEDS} == dict.fromkeys(SEEDS, "P1")


def test_an_excuse_for_spare_jobs_lapses_unless_it_is_used():
    unused, used = SpareBound(1), SpareBound(1)
    for bound in (unused, used):
        bound.excuse(0, 3)
    assert [unused.at(now, 0) for now in range(0, 150, 30)] == [4, 4, 1, 1, 1]
    assert [used.at(now, 3 * (now < 100)) for now in range(0, 270, 30)] == [4, 4, 3, 3, 3, 3, 1, 1, 1]


def test_a_seed_suffers_faults_and_takes_every_step():
    steps = {"jobs.create", "jobs.delete", "node.cordon", "node.drain", "node.reopen", "node.remove"}
    assert any(
        trial.faults.suffered and steps <= {each.type for each in trial.setting.world.decisions}
        for trial in (Trial(seed).run() for seed in SEEDS)
    )


@pytest.mark.parametrize("name", BREAKS)
def test_a_bug_is_found_under_the_name_of_the_promise_that_it_breaks(name):
    bug = BREAKS[name]
    # Any change to the engine can turn a seed's luck, so the search goes on from there.
    with bug.applied():
        assert bug.promise in (broken_promise(seed, bug.kinds) for seed in range(bug.seed, bug.seed + 100))


def broken_promise(seed, kinds=()):
    try:
        Trial(seed, kinds=kinds).run()
    except BrokenPromiseError as error:
        return error.promise
    return None


def test_a_seed_tells_the_same_story_each_time():
    stories = [], []
    for story in stories:
        Trial(7, tell=story.append).run()
    assert stories[0] == stories[1]
    assert len(stories[0]) > 100
