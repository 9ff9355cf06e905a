"""Dispatch: jobtide takes the messages itself, and makes one Job for each.

A payload is always in a safe place: in the queue until its Job and Secret exist, then in the Secret, which
finalizers keep until the Job has succeeded or the broker has confirmed the dead letter. A crash between
two steps repeats the first. The core knows a message only by a key, which names its Job.

    intake     how many messages to take: never more than there is room for
    messages   from a message that is taken to its ack
    custody    from a Job that holds a payload to its release
"""

from jobtide.pipeline.stage import Turn
from jobtide.strategies.jobs.dispatch import custody, intake, messages


def dispatch(turn: Turn) -> None:
    books = turn.state.dispatch
    assert books
    if not books.opened:
        books.opened = True
        intake.recover(turn, books)
        for job in turn.state.jobs.values():
            custody.observe(turn, books, job)
    for change in turn.changes:
        custody.observe(turn, books, change.job)
    match turn.outcome:
        case (sent, outcome) if sent.kind == "take":
            intake.settle(turn, books, outcome)
        case (sent, outcome) if sent.kind in ("dispatch", "settle"):
            messages.settle(turn, books, sent, outcome)
        case (sent, outcome) if sent.kind in ("check", "release"):
            custody.settle(turn, books, sent, outcome)
    messages.place(turn, books)
    intake.propose(turn, books)
    if not turn.store.stopping:
        custody.do_chores(turn, books)
