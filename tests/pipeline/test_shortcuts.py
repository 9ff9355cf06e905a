"""What makes the engine quick must change nothing else."""

import orjson
import pytest

from jobtide.pipeline.codec.snapshot import dump_store, load_store
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import ScaledJobDeleted
from jobtide.pipeline.specs.ranges import format_ranges
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.naming import job_number, name_prefix
from jobtide.strategies.jobs.unclaimed import unclaimed_jobs
from tests.pipeline.stories import Story


def never_resting(stage):
    def run(turn):
        stage(turn)
        turn.resting = ()

    run.__dict__.update(stage.__dict__)
    return run


def check_unclaimed(turn):
    ledger, prefix = turn.state.ledger, name_prefix(turn.record)
    names = {name.partition("/")[0] for name in ledger.room if name not in ledger.guessed}
    numbers = {job_number(prefix, name) for name in names} - {None}
    assert unclaimed_jobs(turn) == (len(names), format_ranges(numbers))


def test_stages_that_rest_would_have_done_nothing():
    for seed in range(30):
        story = Story(seed)
        quick, thorough = Engine(job_stages()), Engine([never_resting(each) for each in job_stages()])
        for event in story:
            output = quick.step(event)
            assert (output, quick.store) == (thorough.step(event), thorough.store), f"seed {seed}"
            story.hear(output)


def test_running_totals_are_what_counting_anew_gives():
    for seed in range(15):
        story, engine = Story(seed), Engine(job_stages([check_unclaimed]))
        for number, event in enumerate(story):
            story.hear(engine.step(event))
            if number % 10 == 0:
                assert load_store(orjson.loads(dump_store(engine.store))) == engine.store, f"seed {seed}"


@pytest.mark.parametrize("seed", range(3))
def test_the_engine_forgets_a_deleted_scaled_job(seed):
    story, engine = Story(seed, length=50), Engine(job_stages())
    for event in story:
        story.hear(engine.step(event))
    assert list(engine._awake) == ["uid"]
    engine.step(ScaledJobDeleted(story.now, "uid"))
    assert not engine._awake
