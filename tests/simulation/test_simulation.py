"""The short run. A failure comes again with `python -m tests.simulation --seeds SEED --story`."""

import pytest

from tests.simulation.breaks import BREAKS
from tests.simulation.faults import PARTS
from tests.simulation.promises import BrokenPromiseError
from tests.simulation.trial import Trial

SEEDS = (*range(32), 78, 90, 93, 1457, 1786)  # those after the first 32 have each found a bug


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(seed):
    Trial(seed).run()


def test_the_seeds_draw_every_fault_and_both_modes():
    trials = [Trial(seed) for seed in SEEDS]
    assert {kind for trial in trials for kind in trial.kinds} == set(PARTS)
    assert {trial.setting.spec["parallelismMode"] for trial in trials} == {"fixed", "fit"}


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
        assert bug.promise in map(broken_promise, range(bug.seed, bug.seed + 100))


def broken_promise(seed):
    try:
        Trial(seed).run()
    except BrokenPromiseError as error:
        return error.promise
    return None


def test_a_seed_tells_the_same_story_each_time():
    stories = [], []
    for story in stories:
        Trial(7, tell=story.append).run()
    assert stories[0] == stories[1]
    assert len(stories[0]) > 100
