"""What makes the engine quick must change nothing else."""

from collections import Counter
from random import Random

import pytest

from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import ScaledJobDeleted
from jobtide.pipeline.specs.notation import format_ranges
from jobtide.pipeline.store.job import FINISHED, PENDING, Takes
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.naming import job_number, name_prefix
from jobtide.strategies.jobs.report.status import unclaimed_jobs
from jobtide.tools.simulator.run import Arrival, run_arrivals
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job
from tests.pipeline.snapshots import through_snapshot
from tests.pipeline.stories import Story


def check_unclaimed(turn):
    ledger, prefix = turn.state.ledger, name_prefix(turn.record)
    names = {name.partition("/")[0] for name in ledger.room if name not in ledger.guessed}
    numbers = {job_number(prefix, name) for name in names} - {None}
    assert unclaimed_jobs(turn) == (len(names), format_ranges(numbers))


def check_totals(turn):
    state = turn.state
    lives = Counter(job.life for job in state.jobs.values())
    unfinished = sum(count for life, count in lives.items() if life.phase not in FINISHED)
    pending = sum(count for life, count in lives.items() if life.phase in PENDING)
    assert (state.unfinished, state.pending) == (unfinished, pending)
    workers = {each.name: each.life for job in state.jobs.values() for each in job.workers or (job,)}
    assert set(state.faulty) == {name for name, life in workers.items() if life.is_fault}
    ledger = state.ledger
    filed = (ledger.open, ledger.initializing, ledger.starting, ledger.crashed)
    for names, takes in zip(
        filed, (Takes.NOW, Takes.IN_INIT, Takes.ONCE_STARTED, Takes.AFTER_A_CRASH), strict=True
    ):
        assert set(names) == {name for name in ledger.room if workers[name].takes is takes}


def test_running_totals_are_what_counting_anew_gives():
    for seed in range(40):
        story, engine = Story(seed), Engine(job_stages([check_unclaimed, check_totals]))
        for number, event in enumerate(story):
            story.hear(engine.step(event))
            if number % 10 == 0:
                assert through_snapshot(engine.store) == engine.store, f"seed {seed}"


@pytest.mark.parametrize("seed", range(3))
def test_the_engine_forgets_a_deleted_scaled_job(seed):
    story, engine = Story(seed, length=50), Engine(job_stages())
    for event in story:
        story.hear(engine.step(event))
    assert list(engine._picked) == ["uid"]
    engine.step(ScaledJobDeleted(story.now, "uid"))
    assert not engine._picked


@pytest.mark.parametrize("seed", range(12))
def test_short_turns_create_the_jobs_that_whole_ones_would(seed):
    def creates(stages):
        random = Random(seed)
        worker = WorkerModel(pull_s=2, boot_s=3, work_s=9, jitter=0.5, patience_s=30)
        manifest = scaled_job(maxReplicaCount=random.choice([4, 100]), minReplicaCount=seed % 2)
        world = World(manifest, worker, tap=seed % 3 > 0, seed=seed, stages=job_stages(stages))
        run_arrivals(world, [Arrival(random.uniform(0, 40)) for _ in range(40)])
        return [(each.time, each.data) for each in world.decisions if each.type == "jobs.create"]

    assert creates([]) == creates([lambda turn: None])
