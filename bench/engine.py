"""Events a second through the engine and through `replay`, beside parsing alone.

The events are recorded from a closed-loop simulation, and a fresh engine is then stepped through them. Times
are CPU times, with the garbage collector on. Whatever is compared takes turns, a thousand events at a time.
"""

import gc
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from random import Random
from typing import Any

import orjson

from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.commands import CreateJob
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import JobChanged, Listed, PodChanged, ScaledJobChanged
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.events.reports import DepthReported
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.naming import name_prefix
from jobtide.strategies.nodes.stages import node_stages
from jobtide.tools.replay import replay
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.cluster import Job
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job

FEW, MANY = 100, 100_000
_MESSAGES_PER_S = 10
_WORKER = WorkerModel(pull_s=0.5, boot_s=0.5, work_s=2.0, jitter=0.3)
_COMING_AND_GOING = 40  # Jobs, at that rate and with that worker
_WARM_UP_S = 10
_TURN = 1000

Work = tuple[Callable[[Any], object], Sequence[Any]]  # a function, and what to call it on


@dataclass(frozen=True, slots=True)
class Recording:
    lead: list[Event]  # the first lists and the warm-up, which aren't timed
    events: list[Event]
    decisions: list[list[Decision]]  # that each of `events` brought
    jobs: int  # in the store at the end


def engine_after(events: Sequence[Event]) -> Engine:
    engine = Engine(job_stages(), Store(run="simulated2"), node_stages=node_stages())
    for event in events:
        engine.step(event)
    return engine


def record(jobs: int, messages: int) -> Recording:
    """One ScaledJob, whose Jobs each take a message, succeed and are cleaned up, among others that stand."""
    standing = jobs - _COMING_AND_GOING
    manifest = scaled_job(maxReplicaCount=10 * MANY, successfulJobsHistoryLimit=standing // 3)
    world = World(manifest, _WORKER)
    world.controller.kill()
    _add_standing_jobs(world, standing // 3)
    lead: list[Event] = []
    world.on_step = lambda event, output: lead.append(event)
    world.start_controller()
    random, at = Random(0), START + 1
    for _ in range(messages + _WARM_UP_S * _MESSAGES_PER_S):
        at += random.expovariate(_MESSAGES_PER_S)
        world.agenda.at(at, world.publish)
    world.agenda.run_for(_WARM_UP_S)
    steps: list[tuple[Event, list[Decision]]] = []
    world.on_step = lambda event, output: steps.append((event, output.decisions))
    world.agenda.run_for(at - world.agenda.now)
    events, decisions = map(list, zip(*steps, strict=True))
    return Recording(lead, events, decisions, len(world.controller.engine.store.owners))


def _add_standing_jobs(world: World, each: int) -> None:
    """So many that are complete, so many at long work, and so many that wait for a node with a message."""
    owner = world.cluster.scaled_job
    prefix, namespace = name_prefix(owner), owner.namespace
    for number in range(1, 3 * each + 1):
        name, phase = f"{prefix}{number}", ("Succeeded", "Running", "Pending")[(number - 1) // each]
        job = JobRecord(namespace, name, f"{name}-uid", owner.uid, owner.rules.template, "1", active_pods=1)
        if phase == "Succeeded":
            job = replace(job, ended="Complete", ended_at=START - number, active_pods=0, ended_pods=1)
        node = "" if phase == "Pending" else "node"
        pod = PodRecord(namespace, f"{name}-pod", f"{name}-pod", name, phase, job.uid, "1", node)
        standing = world.cluster.jobs[name] = Job(job, {"backoffLimit": 0})
        standing.pod = pod
    for _ in range(each):
        world.publish()
    ledger = {"sequence": 3 * each, "unclaimed": f"{2 * each + 1}-{3 * each}"}
    world.cluster.manifest["status"] = {"ledger": ledger}


def _lines(events: Sequence[Event]) -> list[bytes]:
    encoder = LogEncoder(Store(), "", ())
    return [encoder.step(event, ())[0] for event in events]


@contextmanager
def _unseen_by_collector() -> Iterator[None]:
    """What exists so far: a controller doesn't keep its events, and so needn't pay for them."""
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _per_second(*works: Work) -> list[float]:
    spent_s = [0.0] * len(works)
    for start in range(0, max(len(items) for _, items in works), _TURN):
        for index, (function, items) in enumerate(works):
            part, began_s = items[start : start + _TURN], time.process_time()
            for item in part:
                function(item)
            spent_s[index] += time.process_time() - began_s
    return [len(items) / each_s for (_, items), each_s in zip(works, spent_s, strict=True)]


def measure(messages: int = 5000, many: int = MANY) -> dict[str, float]:
    """The whole life of Jobs under `exact`, with few Jobs in the store and with many."""
    small, large = record(FEW, messages), record(many, messages)
    lines = _lines(small.events)
    with _unseen_by_collector():
        engines = engine_after(small.lead), engine_after(large.lead)
        few_per_s, many_per_s, floor_per_s = _per_second(
            (engines[0].step, small.events), (engines[1].step, large.events), (orjson.loads, lines)
        )
        began_s = time.process_time()
        gc.collect()
        collection_s = time.process_time() - began_s
    return {
        "few_jobs": small.jobs,
        "many_jobs": large.jobs,
        "few_per_s": few_per_s,
        "many_per_s": many_per_s,
        "many_over_few": few_per_s / many_per_s,
        "floor_per_s": floor_per_s,
        "full_collection_s": collection_s,
    }


def measure_depths(events: int = 50_000, scaled_jobs: int = 100) -> dict[str, float]:
    """Inbound `queue.depth` events, a thousand a second, for ScaledJobs that are at their maximum.

    The status writes that they bring, and the outcomes of those, are a part of their cost.
    """
    lead: list[Event] = []
    for number in range(scaled_jobs):
        trigger = {"type": "event", "metadata": {"queue": f"queue-{number}"}}
        manifest = scaled_job(f"worker-{number}", triggers=[trigger], maxReplicaCount=10)
        manifest["metadata"] |= {"namespace": "default", "uid": f"uid-{number}"}
        owner = read_scaled_job(manifest)[0]
        lead.append(ScaledJobChanged(START, owner))
    lead += [Listed(START, kind) for kind in ("scaledjobs", "jobs", "pods")]
    engine, random = engine_after(lead), Random(0)
    depths = [
        DepthReported(at, at, "default", f"queue-{random.randrange(scaled_jobs)}", random.randrange(50, 60))
        for at in (START + number / 1000 for number in range(events))
    ]

    def step(event: Event) -> None:
        for command in engine.step(event).commands:
            step(CommandEnded(event.time, command.scaled_job, command.id, "done"))
            if isinstance(command, CreateJob):
                name, template = command.name, owner.rules.template
                step(JobChanged(event.time, JobRecord("default", name, name, command.scaled_job, template)))
                step(PodChanged(event.time, PodRecord("default", name, name, name, "Running")))

    lines = _lines(depths)
    with _unseen_by_collector():
        per_s, floor_per_s = _per_second((step, depths), (orjson.loads, lines))
    return {"per_s": per_s, "floor_per_s": floor_per_s}


def measure_replay(messages: int = 5000) -> dict[str, float]:
    """From a log's file to decisions that are checked against the recorded ones."""
    recording = record(FEW, messages)
    encoder = LogEncoder(engine_after(recording.lead).store, version("jobtide"), ())
    lines = encoder.start(START)
    for event, decisions in zip(recording.events, recording.decisions, strict=True):
        lines += encoder.step(event, decisions)
    with tempfile.TemporaryDirectory() as scratch, _unseen_by_collector():
        log = Path(scratch, "log.jsonl")
        log.write_bytes(b"\n".join(lines))
        began_s = time.process_time()
        result = replay(log, stages=())
        spent_s = time.process_time() - began_s
        floor_s = len(lines) / _per_second((orjson.loads, lines))[0]
    assert result.decisions and not result.differences
    return {"per_s": len(recording.events) / spent_s, "floor_per_s": len(recording.events) / floor_s}
