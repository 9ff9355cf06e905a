"""The short run. A failure comes again with `python -m tests.simulation --seeds SEED --story`."""

from collections import Counter

import pytest

from tests.simulation.breaks import BREAKS
from tests.simulation.faults import PARTS
from tests.simulation.promises import BrokenPromiseError
from tests.simulation.trial import Trial

SEEDS = range(48)
ONCE_FAILED = (78, 90, 93)


@pytest.mark.timeout(600)
def test_the_promises_hold_under_every_fault():
    met = Counter()
    for seed in (*SEEDS, *ONCE_FAILED):
        print("seed", seed)
        trial = Trial(seed).run()
        met += trial.faults.suffered
        met.update(each.type for each in trial.estate.world.decisions)
        met[trial.estate.spec["parallelismMode"]] += 1
    steps = {"jobs.create", "jobs.delete", "node.cordon", "node.drain", "node.reopen", "node.remove"}
    assert {*PARTS, *steps, "fixed", "fit"} <= set(met)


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
