"""The engine under events in any order."""

import gc
import itertools
import sys
from dataclasses import replace

import pytest

from jobtide.pipeline.commands import CreateJob, DeleteJob, ExplainJob, WriteStatus
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.events.process import CommandEnded, Tick
from jobtide.pipeline.events.queues import Partitions, QueueRead, Reading
from jobtide.pipeline.records.scaled_job import Rules, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.store.job import Phase
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.beside_keda import Shadow

RULES = Rules(triggers=(TriggerRecord("queue", "rabbitmq", "work", 1.0),), template="t", jobs_max=10**6)
SCALED_JOB = ScaledJobRecord("ns", "worker", "uid", rules=RULES)
LISTED = [Listed(0.0, kind) for kind in ("scaledjobs", "jobs", "pods")]


def in_any_order(events):
    return list(itertools.permutations(events))


def job(name="job", **fields):
    return replace(JobRecord("ns", name, f"{name}-uid", "uid", "t"), **fields)


def pod(phase, name="job"):
    return PodRecord("ns", f"{name}-pod", f"{name}-pod", name, phase, f"{name}-uid")


def depth(time, ready):
    return QueueRead(time, "uid", "queue", Reading(time, ready, gap_s=0.1))


def engine_after(*events):
    engine = Engine(job_stages())
    for event in events:
        engine.step(event)
    return engine


def lines_run(action):
    lines = []

    def trace(frame, event, argument):
        lines.append(event)
        return trace

    gc.collect()  # or a collection might come meanwhile, with its callbacks
    gc.disable()
    sys.settrace(trace)
    action()
    sys.settrace(None)
    gc.enable()
    return len(lines)


def creates(output):
    return [command for command in output.commands if isinstance(command, CreateJob)]


@pytest.mark.parametrize("lists", in_any_order(LISTED))
def test_nothing_is_decided_until_all_lists_are_complete(lists):
    engine = engine_after(ScaledJobChanged(0.0, SCALED_JOB), *lists[:2])
    assert engine.step(depth(1.0, 2)).commands == []
    assert engine.step(JobChanged(1.0, job())).commands == []
    assert len(creates(engine.step(lists[2]))) == 1


@pytest.mark.parametrize(
    "events",
    in_any_order(
        [ScaledJobChanged(1.0, SCALED_JOB), JobChanged(1.0, job()), PodChanged(1.0, pod("Running"))]
    ),
)
def test_watches_join_in_any_order(events):
    store = engine_after(*LISTED, *events).store
    assert store.scaled_jobs["uid"].jobs["job"].phase is Phase.RUNNING
    assert (store.strays, store.scaled_jobs["uid"].ledger.room_total) == ({}, 1)


@pytest.mark.parametrize(
    "events",
    in_any_order([ScaledJobDeleted(2.0, "uid"), JobDeleted(2.0, job()), PodDeleted(2.0, pod("Running"))]),
)
def test_nothing_is_left_of_what_was_deleted(events):
    made = (ScaledJobChanged(1.0, SCALED_JOB), JobChanged(1.0, job()), PodChanged(1.0, pod("Running")))
    store = engine_after(*LISTED, *made, depth(1.0, 5), *events, Tick(1000.0)).store
    assert (store.scaled_jobs, store.owners, store.strays, store.timers) == ({}, {}, {}, [])


def test_an_older_event_never_overrides_a_newer_one():
    engine = engine_after(*LISTED, ScaledJobChanged(0.0, SCALED_JOB), depth(5.0, 0))
    assert creates(engine.step(depth(4.0, 9))) == []
    for event in (JobChanged(6.0, job()), PodChanged(6.0, pod("Running")), PodChanged(6.0, pod("Pending"))):
        engine.step(event)
    state = engine.store.scaled_jobs["uid"]
    assert state.jobs["job"].phase is Phase.RUNNING
    engine.step(JobChanged(7.0, job(ended="Complete")))
    engine.step(JobChanged(7.0, job()))
    assert (state.unfinished, engine.store.now) == (0, 7.0)


@pytest.mark.parametrize("order", [1, -1])
def test_a_job_in_another_namespace_cannot_use_up_the_maximum(order):
    events = [ScaledJobChanged(1.0, SCALED_JOB), JobChanged(1.0, job(namespace="other"))][::order]
    assert len(creates(engine_after(*LISTED, *events).step(depth(2.0, 1)))) == 1


def test_a_namesake_in_another_namespace_leaves_no_trace():
    jobs = [JobChanged(1.0, each) for each in (job(), job(namespace="other", uid="copy"))]
    engine = engine_after(*jobs, ScaledJobChanged(1.0, SCALED_JOB), PodChanged(1.0, pod("Running")), jobs[0])
    assert engine.store.owners == {"ns/job": "uid"}
    assert engine.store.scaled_jobs["uid"].count(Phase.RUNNING) == 1


def test_a_job_that_no_watch_ever_shows_is_sent_again():
    engine = engine_after(*LISTED, ScaledJobChanged(0.0, SCALED_JOB))
    (create,) = creates(engine.step(depth(1.0, 1)))
    engine.step(CommandEnded(1.0, "uid", create.id, "done"))
    assert creates(engine.step(Tick(20.0))) == []
    assert [(each.name, each.retry) for each in creates(engine.step(Tick(40.0)))] == [(create.name, True)]


def test_a_create_that_outlasts_an_edit_still_covers_its_message():
    edited = replace(SCALED_JOB, generation=2, rules=replace(RULES, template="new"))
    events = (ScaledJobChanged(1.0, SCALED_JOB), depth(2.0, 1), ScaledJobChanged(3.0, edited))
    engine = engine_after(*LISTED, *events)
    assert not creates(engine.step(Tick(400.0))) + creates(engine.step(depth(401.0, 1)))


def test_a_huge_backlog_is_created_in_bounded_batches():
    engine = engine_after(*LISTED, ScaledJobChanged(0.0, SCALED_JOB))
    first = creates(engine.step(depth(1.0, 10**9)))
    refills = [len(creates(engine.step(CommandEnded(1.0, "uid", each.id, "done")))) for each in first]
    assert (len(first), [count for count in refills if count]) == (1000, [500, 500])


def test_an_event_runs_as_many_lines_with_many_jobs_as_with_few():
    def run(jobs):
        engine = engine_after(*LISTED, ScaledJobChanged(0.0, SCALED_JOB), depth(0.0, 0))
        for index in range(jobs):
            engine.step(JobChanged(0.0, job(str(index))))
            engine.step(PodChanged(0.0, pod("Running", str(index))))
        events = (depth(0.01, 2), depth(0.02, 1), PodChanged(0.03, pod("Succeeded", "0")), depth(0.04, 1))
        return lines_run(lambda: [engine.step(event) for event in events])

    assert run(10) == run(3000)


def test_timers_that_are_overtaken_do_not_pile_up():
    woken = []

    def every_second_and_in_a_day(turn):
        if turn.reached(86400.0):
            woken.append(turn.now)
        elif turn.now % 1:
            turn.reached(turn.now + 0.5)

    engine = Engine(lambda _: [every_second_and_in_a_day])
    for event in (*LISTED, ScaledJobChanged(0.0, SCALED_JOB)):
        engine.step(event)
    for second in range(1, 1000):
        engine.step(depth(second - 0.5, 0))
        engine.step(Tick(float(second)))
    assert len(engine.store.timers) < 110
    engine.step(Tick(engine.next_wake))
    assert woken == [86400.0]


def test_a_shadow_forgets_a_job_that_was_refused():
    engine = engine_after(*LISTED, ScaledJobChanged(0.0, replace(SCALED_JOB, keda="shadow")))
    (create,) = creates(engine.step(depth(1.0, 1)))
    engine.step(CommandEnded(1.0, "uid", create.id, "refused", "Forbidden"))
    engine.step(depth(1.1, 0))
    state = engine.store.scaled_jobs["uid"]
    assert (state.jobs, state.parts[Shadow].unmatched) == ({}, {})


def test_a_status_and_a_clean_up_run_as_many_lines_with_many_jobs_as_with_few():
    def run(jobs):
        record = replace(SCALED_JOB, rules=replace(RULES, successful_kept=jobs))
        engine = engine_after(*LISTED, ScaledJobChanged(0.0, record))
        for index in range(jobs):
            engine.step(JobChanged(0.0, job(f"pending-{index}")))
            engine.step(JobChanged(0.0, job(f"done-{index}", ended="Complete", ended_at=index)))
        for command in engine.step(depth(1.0, jobs)).commands:
            engine.step(CommandEnded(1.0, "uid", command.id, "done"))
        commands = []
        ended = JobChanged(3.0, job("pending-0", ended="Complete", ended_at=jobs))
        lines = lines_run(lambda: commands.extend(engine.step(ended).commands))
        assert {DeleteJob, WriteStatus} <= {type(each) for each in commands}
        return lines

    run(10)  # which fills the caches
    assert run(10) == run(1000)


@pytest.mark.parametrize("result", ["done", "unknown"])
def test_a_job_without_a_pod_is_asked_about_once_at_a_time(result):
    engine = engine_after(ScaledJobChanged(0.0, SCALED_JOB), *LISTED, depth(0.1, 1), JobChanged(0.2, job()))

    def asked(seconds):
        commands = [each for time in seconds for each in engine.step(Tick(float(time))).commands]
        return [each for each in commands if isinstance(each, ExplainJob)]

    (first,) = asked(range(1, 29))
    engine.step(CommandEnded(29.0, "uid", first.id, result))
    assert len(asked(range(30, 60))) == 1


def test_a_commit_after_claim_timeout_brings_no_job_for_a_partition_that_has_one():
    engine = engine_after(*LISTED, ScaledJobChanged(0.0, SCALED_JOB))

    def read(time, lag, arrivals):
        reading = Reading(time, lag, arrivals=arrivals, gap_s=0.1, partitions=Partitions(lag, 4))
        names = [each.name for each in creates(engine.step(QueueRead(time, "uid", "queue", reading)))]
        for name in names:
            engine.step(JobChanged(time, job(name)))
            engine.step(PodChanged(time, pod("Running", name)))
        return names

    (first,) = read(1.0, 1, 1)
    engine.step(Tick(350.0))
    assert len(read(400.0, 2, 2)) == 1
    engine.step(PodChanged(420.0, pod("Succeeded", first)))
    assert read(420.1, 1, 2) == read(430.0, 1, 2) == []
