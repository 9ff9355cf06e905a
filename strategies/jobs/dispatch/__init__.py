"""Dispatch: jobtide takes the messages itself, and gives each to a Job.

A payload is always in a safe place: in the queue until a Secret holds it, then in one Secret after another,
which finalizers keep until a Job has succeeded or the broker has confirmed the dead letter. A crash between
two steps repeats the first. The core knows a message only by a key.

    intake     how many messages to take: never more than there is room for
    messages   from a message that is taken to its ack
    jobs       which Job has which message, and giving a message a Job
    release    from a Job's end to its retry, the next of its line, or the dead letters
    retries    whether a message gets another Job
    breaker    stopping when everything fails
"""

from jobtide.pipeline.stage import Turn
from jobtide.strategies.jobs.dispatch import breaker, intake, jobs, messages, release


def dispatch_messages(turn: Turn) -> None:
    state, dispatch = turn.state, turn.state.dispatch
    assert dispatch
    if not dispatch.opened:
        dispatch.earlier_tally = turn.record.saved.tally
        intake.recover(turn, dispatch)
        breaker.restore(turn, dispatch.breaker)
    if state.edited or not dispatch.opened:
        for job in state.jobs.values():
            jobs.observe(turn, dispatch, job)
    dispatch.opened = True
    for change in turn.changes:
        jobs.observe(turn, dispatch, change.job)
        jobs.note_start(turn, dispatch, change.job)
        breaker.follow(turn, dispatch.breaker, change)
    match turn.outcome:
        case (sent, outcome) if sent.kind == "take":
            intake.settle(turn, dispatch, outcome)
        case (sent, outcome) if sent.kind in ("dispatch", "park", "settle"):
            messages.settle(turn, dispatch, sent, outcome)
        case (sent, outcome) if sent.kind in ("check", "forward", "release", "outdate"):
            release.settle(turn, dispatch, sent, outcome)
    breaker.review(turn, dispatch.breaker)
    messages.place(turn, dispatch)
    if not turn.store.stopping:
        release.attend_to_jobs(turn, dispatch)
    intake.propose(turn, dispatch)
