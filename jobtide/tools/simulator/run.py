"""Running a list of arrivals to its end, and summing up what happened."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.world import World

ARRIVALS_MAX = 1_000_000
SPAN_MAX_S = 31 * 86400
_STUCK_S = 3600.0  # with no message worked on for this long beyond a pod's start, the rest never will be
_SAMPLES_MAX = 20_000


@dataclass(frozen=True, slots=True)
class Arrival:
    at_s: float
    work_s: float | None = None
    poison: bool = False


@dataclass(frozen=True, slots=True)
class Sample:
    at_s: float
    backlog: int
    unfinished: int


@dataclass(frozen=True, slots=True)
class Summary:
    messages: int
    jobs: int
    spare_jobs: int  # that never took a message
    peak_jobs: int
    dead_letters: int
    idle_job_s: float
    pod_s: float
    waits: list[tuple[float, float]]  # for each message that was taken: when it came, and how long it waited
    samples: list[Sample] = field(repr=False)

    @property
    def stranded(self) -> int:
        return self.messages - len(self.waits)

    def wait_s(self, share: float, *, of_all: bool = False) -> float:
        """The wait that this share of those taken didn't exceed. Among all, a stranded one waits for ever."""
        waits_s = sorted(wait_s for _, wait_s in self.waits) + [math.inf] * self.stranded * of_all
        return waits_s[max(math.ceil(share * len(waits_s)) - 1, 0)] if waits_s else 0.0

    def figures(self) -> dict[str, Any]:
        shares = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0}
        return {
            "messages": self.messages,
            "jobs": self.jobs,
            "spareJobs": self.spare_jobs,
            "peakJobs": self.peak_jobs,
            "stranded": self.stranded,
            "deadLetters": self.dead_letters,
            "idleJobSeconds": round(self.idle_job_s, 3),
            "podSeconds": round(self.pod_s, 3),
            "waitSeconds": {name: round(self.wait_s(share), 3) for name, share in shares.items()},
        }


def run_arrivals(
    world: World, arrivals: Sequence[Arrival], on_step: Callable[[int], None] = lambda done: None
) -> Summary:
    """`on_step` is called every simulated second or so, with how many messages are done."""
    agenda, kubelet = world.agenda, world.kubelet
    for arrival in arrivals:
        agenda.at(START + arrival.at_s, partial(world.publish, work_s=arrival.work_s, poison=arrival.poison))
    span_s = max((arrival.at_s for arrival in arrivals), default=0.0)
    model, rules = kubelet.model, world.cluster.scaled_job.rules
    stuck_s = (
        _STUCK_S + 2 * (model.pull_s + model.boot_s) + rules.polling_interval_s + rules.retries.delay_max_s
    )
    done, progress_at, samples = 0, START + span_s, []
    while done < len(arrivals) and agenda.now < progress_at + stuck_s:
        step_s = max(1.0, max(span_s, agenda.elapsed_s) / _SAMPLES_MAX)
        # A flat stretch needs only its two ends.
        agenda.run_for(step_s * max(min(agenda.quiet_s, stuck_s) // step_s - 1, 1))
        while done < len(world.messages) and world.messages[done].done:
            done += 1
        if kubelet.at_work or kubelet.last_take_at > progress_at:
            progress_at = max(progress_at, agenda.now)
        backlog = sum(len(queue.ready) for queue in world.queues.values())
        samples.append(Sample(agenda.elapsed_s, backlog, world.cluster.unfinished))
        on_step(done)
    still_idle_s = sum(
        agenda.now - each.booted_at
        for each in kubelet.workers.values()
        if each.booted_at and not each.messages
    )
    return Summary(
        messages=len(arrivals),
        jobs=world.cluster.created,
        spare_jobs=max(world.cluster.created - kubelet.takers, 0),
        peak_jobs=world.cluster.most_unfinished,
        dead_letters=len(world.dispatcher.dead_letters) if world.dispatcher else 0,
        idle_job_s=kubelet.idle_s + still_idle_s,
        pod_s=world.cluster.pod_s,
        waits=[
            (each.published_at - START, each.taken_at - each.published_at)
            for each in world.messages
            if each.taken_at is not None
        ],
        samples=samples,
    )
