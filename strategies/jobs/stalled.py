"""Not counting on pending Jobs that may never run.

A Job that waits for a node or an image covers its message for as long as that takes. These two don't: one
of an earlier template that can't be withdrawn, and one whose next attempt is overdue, because its pod keeps
crashing or never finishes terminating. Each has room again if it does start.
"""

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import PENDING


def bench_overdue(turn: Turn) -> None:
    ledger = turn.state.ledger
    while ledger.retrying:
        name, since = next(iter(ledger.retrying.items()))
        if not turn.reached(since + turn.rules.claim_timeout_s):
            break
        _bench(turn, name)


def bench_outdated(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    ledger = state.ledger
    if ledger.benched_for == rules.template or turn.record.problem:
        turn.rest(bench_outdated)
    elif state.unfinished == state.unfinished_by_template.get(rules.template, 0):
        ledger.benched_for = rules.template
    elif turn.reached(state.template_since + rules.claim_timeout_s):
        ledger.benched_for = rules.template
        for name in list(ledger.room):
            worker = state.worker(name)
            is_made = name.partition("/")[0] not in state.creation.unsettled  # or it gets the new template
            if is_made and worker.phase in PENDING and worker.template != rules.template:
                _bench(turn, name)


def _bench(turn: Turn, name: str) -> None:
    turn.state.ledger.forget(name)
    turn.state.worker(name).benched = True
