"""The parts, in the order in which they run: those that need no server first, while none competes."""

import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bench import (
    burst,
    commands,
    dispatch,
    exactness,
    failover,
    flood,
    idle,
    kinds,
    latency,
    long_poll,
    operating,
    pages,
    predicates,
    recovery,
    rounds,
    soak,
    throughput,
)
from bench.figures import Figure
from bench.report import Result
from bench.stand import Stand


@dataclass(frozen=True)
class Part:
    measure: Callable[[Stand], Iterator[Figure] | AsyncIterator[Figure]]
    summary: str
    by_default: bool = False
    in_process: bool = False  # the others start jobtide as a process

    async def run(self, stand: Stand, result: Result) -> None:
        """Fills `result` as it goes, so that a failure keeps the figures before it."""
        started, figures = time.monotonic(), self.measure(stand)
        if inspect.isasyncgen(figures):
            async for figure in figures:
                result.figures.append(figure)
        else:
            result.figures.extend(figures)
        result.error, result.seconds = None, time.monotonic() - started


PARTS = {
    "engine": Part(
        throughput.measure_engine,
        "events a second, with few Jobs and with many",
        by_default=True,
        in_process=True,
    ),
    "replay": Part(throughput.measure_replay, "events a second from a log", by_default=True, in_process=True),
    "plan": Part(commands.measure_plan, "jobtide plan on 5 and 400 nodes", by_default=True),
    "plan-growth": Part(commands.measure_plan_growth, "the same on 1,000 and 10,000"),
    "manifests": Part(commands.measure_manifests, "validate and migrate on 400 and 4,000 ScaledJobs"),
    "simulate": Part(commands.measure_simulate, "jobtide simulate on busy and on idle traces"),
    "scenario": Part(commands.measure_scenario, "short stories through Scenario"),
    "start": Part(commands.measure_start, "the commands that take no input"),
    "predicates": Part(
        predicates.measure, "what each predicate costs, and what their order saves", in_process=True
    ),
    "recovery": Part(
        lambda stand: recovery.measure(),
        "scaling again after each fault, on servers of its own",
        in_process=True,
    ),
    "latency": Part(latency.measure, "from publish to Job, for each source", by_default=True),
    "burst": Part(burst.measure, "500 messages at once", by_default=True),
    "dispatch": Part(dispatch.measure, "500 messages at once under dispatch, and its steady rate"),
    "flood": Part(flood.measure, "100,000 messages through a tapped exchange", by_default=True),
    "idle": Part(idle.measure, "500 idle ScaledJobs, for each source", by_default=True),
    "pages": Part(pages.measure, "/metrics and the dashboard, with 50 and 500 ScaledJobs"),
    "inspection": Part(operating.measure_inspection, "status and explain, with 50 and 500 ScaledJobs"),
    "redrive": Part(operating.measure_redrive, "200 and 2,000 dead letters"),
    "tail": Part(operating.measure_tail, "1,000 and 10,000 decisions"),
    "relay": Part(operating.measure_relay, "from publish to Job, through a relay and an event trigger"),
    "hand-over": Part(operating.measure_hand_over, "from publish to a warm Job's payload"),
    "types": Part(kinds.measure_latency, "from publish to Job, for each other trigger type"),
    "long-poll": Part(long_poll.measure, "from publish to Job, under dispatch from SQS"),
    "types-idle": Part(kinds.measure_idle, "500 idle ScaledJobs, for each of those"),
    "failover": Part(failover.measure, "from a leader's end to its standby's first Job"),
    "exactness": Part(exactness.measure, "Jobs for messages, with slow workers"),
    "soak": Part(soak.measure, "memory, tasks and sockets over 20 minutes"),
    "idle-5000": Part(partial(idle.measure, count=5000), "5,000 idle ScaledJobs, for each source"),
    # Last, since it leaves 40,000 pods behind.
    "rounds": Part(rounds.measure, "publish to Job during a round of scale-down on 1,000 nodes"),
}
