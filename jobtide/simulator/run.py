"""Running a list of arrivals to its end, and summing up what happened."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from jobtide.simulator.agenda import START
from jobtide.simulator.world import World

_STUCK_S = 3600.0  # with no message finished or worked on, the rest never will be


@dataclass(frozen=True, slots=True)
class Arrival:
    at_s: float
    work_s: float | None = None


@dataclass(frozen=True, slots=True)
class Summary:
    messages: int
    jobs: int
    idle_job_s: float
    waits_s: tuple[float, ...]  # from publish to take, ascending, for the messages that were taken

    def wait_s(self, share: float) -> float:
        """The wait that this share of the messages didn't exceed."""
        return self.waits_s[max(math.ceil(share * len(self.waits_s)) - 1, 0)] if self.waits_s else 0.0


def run_arrivals(
    world: World, arrivals: Sequence[Arrival], step_s: float = 1.0, on_step: Callable[[], None] = lambda: None
) -> Summary:
    agenda = world.agenda
    for arrival in arrivals:
        agenda.at(START + arrival.at_s, partial(world.publish, work_s=arrival.work_s))
    done, progress_at = 0, START + max((arrival.at_s for arrival in arrivals), default=0.0)
    while done < len(arrivals) and agenda.now < progress_at + _STUCK_S:
        agenda.run_for(step_s)
        on_step()
        while done < len(world.messages) and world.messages[done].done:
            done += 1
        if any(worker.messages for worker in world.kubelet.workers.values()):
            progress_at = max(progress_at, agenda.now)
    idle_s = world.kubelet.idle_s + sum(
        agenda.now - worker.booted_at for worker in world.kubelet.workers.values() if worker.booted_at
    )
    waits_s = sorted(
        each.taken_at - each.published_at for each in world.messages if each.taken_at is not None
    )
    return Summary(len(arrivals), world.cluster.created, idle_s, tuple(waits_s))
