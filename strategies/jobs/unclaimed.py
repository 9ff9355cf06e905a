"""The Jobs that have yet to claim, for the status. Only those whose room has changed are looked at again."""

from bisect import bisect_right

from jobtide.pipeline.specs.ranges import format_edges
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.ledger import Unclaimed
from jobtide.strategies.jobs.naming import job_number, name_prefix


def unclaimed_jobs(turn: Turn) -> tuple[int, str]:
    """How many there are, and their numbers as ranges."""
    ledger, prefix = turn.state.ledger, name_prefix(turn.record)
    if ledger.unclaimed is None:
        ledger.unclaimed = Unclaimed(changed=dict.fromkeys(ledger.room))
    unclaimed = ledger.unclaimed
    for name in {worker.partition("/")[0]: None for worker in unclaimed.changed}:
        waits = _is_unclaimed(turn, name)
        if waits == (name in unclaimed.jobs):
            continue
        if waits:
            unclaimed.jobs[name] = None
        else:
            del unclaimed.jobs[name]
        if (number := job_number(prefix, name)) is not None:
            _mark(unclaimed.edges, number, waits)
    unclaimed.changed = {}
    return len(unclaimed.jobs), format_edges(unclaimed.edges)


def _is_unclaimed(turn: Turn, name: str) -> bool:
    ledger, job = turn.state.ledger, turn.state.jobs.get(name)
    for worker in (job, *job.seats) if job else ():
        if worker.name in ledger.room and worker.name not in ledger.guessed:
            return True
    return False


def _mark(edges: list[int], number: int, inside: bool) -> None:
    if bisect_right(edges, number) % 2 == inside:
        return
    for edge in (number, number + 1):
        index = bisect_right(edges, edge)
        if index and edges[index - 1] == edge:
            del edges[index - 1]
        else:
            edges.insert(index, edge)
