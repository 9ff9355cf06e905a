"""No more Jobs than a partitioned queue can keep busy.

A partition is read by one Job at a time, so the partitions with lag bound the useful Jobs. A Job that has
emptied its partition may still be at work on what it took, and must not stand in the way of another.

While such a Job stays in its group, though, the group may give it a partition with lag, and the new Job an
empty one. That Job ends with nothing, by nobody's fault, and the next would fare the same. So it keeps its
place until a Job has succeeded, the group is empty, or `claimTimeout` has passed.
"""

from dataclasses import dataclass

from jobtide.pipeline.events.queues import Partitions
from jobtide.pipeline.stage import Turn, wakes_on
from jobtide.pipeline.store.job import PENDING, RUNNING
from jobtide.pipeline.store.parts import part
from jobtide.strategies.jobs.measure import partitions_are_held, readings_are_fresh


@part
@dataclass(slots=True)
class Emptied:
    count: int = 0  # partitions whose lag has gone while their Job has not
    lagging_seen: int = 0


@part
@dataclass(slots=True)
class Places:
    jobs_seen: int = 0
    ended: int = 0  # Jobs whose last commit no reading may have shown yet
    missed: int = 0  # kept by Jobs that got no partition with lag
    missed_at: float = 0.0


def even_share(jobs: int, partitions: Partitions) -> int:
    """The fewest Jobs, no fewer than `jobs`, among which the partitions divide evenly."""
    usable = partitions.usable
    return next((count for count in range(max(jobs, 1), usable) if usable % count == 0), usable)


@wakes_on("reading", "job")
def fit_partitions(turn: Turn) -> None:
    if not turn.state.partitioned:
        return
    state, plan, rules = turn.state, turn.plan, turn.rules
    staying = state.count_workers(*PENDING, RUNNING)
    places = state.parts[Places]
    ended, places.jobs_seen = places.ended + max(places.jobs_seen - staying, 0), staying
    missed = _count_missed(turn, places)
    lagging = unpartitioned = 0
    most: list[tuple[int, Partitions | None]] = []  # the Jobs that each trigger can keep busy
    for trigger in state.triggers.values():
        if (reading := trigger.reading) is None:
            continue
        # Any other queue is as many partitions as its messages need Jobs.
        partitions = reading.partitions
        own = (
            partitions.lagging if partitions else -(-reading.ready * trigger.record.weight // rules.capacity)
        )
        seen = trigger.parts[Emptied]
        emptied = seen.count + max(seen.lagging_seen - own, 0)
        if partitions and partitions.held:  # A Job that missed had emptied none, though its end counted so.
            emptied += sum(result.kind == "missed" for result in turn.results)
        # Whose Job has ended is unknown, but it was one trigger's only.
        seen.count, ended = min(max(emptied - ended, 0), staying), max(ended - emptied, 0)
        seen.lagging_seen = own
        most.append(
            (min(own + seen.count, partitions.usable) if partitions else own + seen.count, partitions)
        )
        lagging += own
        unpartitioned += 0 if partitions else own
    places.ended = 0 if readings_are_fresh(turn) else ended
    if not (plan and plan.count):
        return
    total = sum(jobs for jobs, _ in most)
    room = len(state.ledger.room)
    # Takes from another queue can go unseen, so its messages get a Job whatever the total says.
    useful = max(min(total - staying, lagging - room) - missed, min(unpartitioned, lagging - room), 0)
    for jobs, partitions in most:
        if plan.needed and useful and partitions and partitions.even and partitions.lagging:
            wanted = min(plan.needed, useful)
            own = min(max(staying + wanted - (total - jobs), 1), partitions.usable)
            useful = wanted + even_share(own, partitions) - own
            plan.count = max(plan.count, useful)
    plan.inputs["usefulJobs"] = useful
    cause = "has a Job already, or is held by a busy member of the group" if missed else "has a Job already"
    plan.limit(
        max(useful, plan.inputs["belowMinimum"]), "PartitionsTaken", f"each partition with lag {cause}"
    )


def _count_missed(turn: Turn, places: Places) -> int:
    for result in turn.results:
        if result.kind == "missed":
            places.missed, places.missed_at = places.missed + 1, turn.now
        elif result.kind == "succeeded":
            places.missed = max(places.missed - 1, 0)
    is_held = partitions_are_held(turn)
    if places.missed and (not is_held or turn.reached(places.missed_at + turn.rules.claim_timeout_s)):
        places.missed = 0
    # One that has just ended, with no take seen, is about to be counted.
    return places.missed + sum(bool(entry.ended) for entry in turn.state.ledger.owed if is_held)
