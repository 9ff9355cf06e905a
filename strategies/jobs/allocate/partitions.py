"""No more Jobs than a partitioned queue can keep busy.

A partition is read by one Job at a time, so the partitions with lag bound the useful Jobs. A Job that has
emptied its partition may still be at work on what it took, and must not stand in the way of another.
"""

from dataclasses import dataclass

from jobtide.pipeline.events.queues import Partitions
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import PENDING, RUNNING
from jobtide.pipeline.store.parts import part


@part
@dataclass(slots=True)
class Emptied:
    count: int = 0  # partitions whose lag has gone while their Job has not
    lagging_seen: int = 0
    jobs_seen: int = 0


def even_share(jobs: int, partitions: Partitions) -> int:
    """The fewest Jobs, no fewer than `jobs`, among which the partitions divide evenly."""
    usable = partitions.usable
    return next((count for count in range(max(jobs, 1), usable) if usable % count == 0), usable)


def fit_partitions(turn: Turn) -> None:
    state, plan, rules = turn.state, turn.plan, turn.rules
    for trigger in state.triggers.values():
        if trigger.reading and trigger.reading.partitions:
            break
    else:
        return
    staying = state.count_workers(*PENDING, RUNNING)
    useful = 0
    for record in rules.triggers:
        trigger = state.triggers[record.key]
        reading = trigger.reading
        if reading is None:
            continue
        partitions = reading.partitions
        if partitions is None:
            useful += -(-reading.ready * record.weight // rules.capacity)
            continue
        seen = trigger.parts[Emptied]
        ended = max(seen.jobs_seen - staying, 0)
        emptied = seen.count + max(seen.lagging_seen - partitions.lagging, 0) - ended
        seen.count = min(max(emptied, 0), staying)
        seen.lagging_seen, seen.jobs_seen = partitions.lagging, staying
        most = min(partitions.lagging + seen.count, partitions.usable)
        more = max(min(most - staying, partitions.lagging - len(state.ledger.room)), 0)
        if plan and plan.needed and more and partitions.even:
            more = even_share(staying + min(plan.needed, more), partitions) - staying
            plan.count = max(plan.count, more)
        useful += more
    if plan and plan.count:
        plan.inputs["usefulJobs"] = useful
        most = max(useful, plan.inputs["belowMinimum"])
        plan.limit(most, "PartitionsTaken", "each partition with lag has a Job already")
