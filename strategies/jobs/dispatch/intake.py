"""When to take messages, and how many.

A message that is taken and given back counts towards a quorum queue's delivery limit. So none is taken
without room for its Job, and after a refusal only one at a time, once a dry run of its Job has passed.
"""

from jobtide.pipeline.commands import TakeMessages
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Plan, Turn
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.durations import Backlog
from jobtide.pipeline.store.job import ENDING
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.allocate.limits import note_plan, note_refusal
from jobtide.strategies.jobs.dispatch import breaker
from jobtide.strategies.jobs.measure import readings_are_fresh

HELD_MAX = 64
TAKE_MAX = 16  # small, so that Jobs are being made while the next ones are taken
UNRELEASED_MAX = 1000  # Jobs that wait for a retry, or whose dead letter has failed
LINE_MAX, PARKED_MAX = 100, 1000  # messages that wait for their key: for one, and for all
_RECOVERY_S = 60.0
_WARY_S = 300.0
_RENEWAL_S = 3600.0  # Kafka forgets a commit after some days, and a quiet topic would then begin again
_DRAINED_PAUSE_S = 1.0


def recover(turn: Turn, dispatch: Dispatching) -> None:
    """Messages may have got their Job and no ack. Until they are back, finished Jobs must stay."""
    dispatch.recovering_until = dispatch.renew_at = turn.now + _RECOVERY_S


def is_recovering(turn: Turn, dispatch: Dispatching) -> bool:
    if turn.rules.strategy != "dispatch":
        return False
    is_over = dispatch.recovering_until and turn.reached(dispatch.recovering_until)
    if is_over and not any(held.message.again and held.fate == "job" for held in dispatch.held.values()):
        dispatch.recovering_until = 0.0
    return bool(dispatch.recovering_until)


def grow_wary(turn: Turn, dispatch: Dispatching, problem: Problem) -> None:
    note_refusal(turn, problem)
    # Finished Jobs may be what fills the quota, so they can't be kept any longer.
    dispatch.wary_until, dispatch.recovering_until = turn.now + _WARY_S, 0.0


def propose(turn: Turn, dispatch: Dispatching) -> None:
    if turn.rules.strategy != "dispatch" or dispatch.taking is not None or turn.store.stopping:
        return
    trigger, ready = turn.rules.triggers[0], turn.waiting
    if ready is None or not _may_take(turn, dispatch):
        return
    if trigger.commits_expire and turn.reached(dispatch.renew_at):
        dispatch.renew_at = turn.now + _RENEWAL_S
        _send(turn, dispatch, 0)
        return
    if not dispatch.more_wait and not trigger.long_polls:
        if not readings_are_fresh(turn):
            return
        if not ready:
            dispatch.wary_until = dispatch.recovering_until = 0.0
        drained = dispatch.drained
        if ready and drained and drained[0] == ready and not turn.reached(drained[1] + _DRAINED_PAUSE_S):
            return
    if (
        not dispatch.held
        and (backlog := turn.state.parts[Backlog]).size != ready
        and readings_are_fresh(turn)
    ):
        backlog.remove(backlog.size - ready)
        if ready > backlog.size:
            backlog.add(turn.now, ready - backlog.size)
    plan = turn.plan = Plan(ready, TAKE_MAX if trigger.long_polls else ready, "Dispatch", {"ready": ready})
    if plan.count:
        _limit(turn, dispatch, plan)


def _may_take(turn: Turn, dispatch: Dispatching) -> bool:
    """On Kafka the depth includes the messages in hand, so a reading says nothing until they are acked."""
    in_hand = [held for held in dispatch.held.values() if held.fate != "dead-letter"]
    if not in_hand:
        return True
    is_smooth = dispatch.more_wait and turn.now >= dispatch.wary_until and not turn.state.creation.refusal
    return is_smooth and len(in_hand) <= HELD_MAX - TAKE_MAX and all(held.job for held in in_hand)


def _limit(turn: Turn, dispatch: Dispatching, plan: Plan) -> None:
    if dispatch.problem and (len(dispatch.failing) >= UNRELEASED_MAX or len(dispatch.held) >= HELD_MAX):
        plan.limit(0, dispatch.problem.reason, dispatch.problem.message)
    if len(dispatch.retrying) >= UNRELEASED_MAX:
        plan.limit(0, "RetriesWaiting", f"{UNRELEASED_MAX} messages wait for a retry")
    if dispatch.lines:
        longest = max(len(line.parked) for line in dispatch.lines.values())
        plan.limit(LINE_MAX - longest, "KeyBusy", f"at most {LINE_MAX} messages of one key are held")
        plan.limit(PARKED_MAX - dispatch.parked, "KeyBusy", f"at most {PARKED_MAX} are held for their keys")
    if dispatch.breaker.is_open:
        may_probe = breaker.may_probe(turn, dispatch.breaker)
        plan.limit(int(may_probe), breaker.STOPPED.reason, breaker.STOPPED.message)
    # These count towards the maximum, and are yet room: a warm Job for any message, a vacant one for its own.
    plan.spare = len(dispatch.ready) + len(dispatch.warming) + len(dispatch.vacant)
    if dispatch.stalled_by == "recovery":  # and one that is being deleted may have to wait for its own
        plan.spare += turn.state.count(ENDING)
    plan.inputs["spare"] = plan.spare


def take_messages(turn: Turn) -> None:
    """Carries out the plan, once it has been through the limits."""
    dispatch, plan = turn.state.dispatch, turn.plan
    assert dispatch
    if plan is None or turn.store.stopping:
        return
    note_plan(turn, plan)
    is_wary = turn.now < dispatch.wary_until
    count = min(plan.count, 1 if is_wary else TAKE_MAX, HELD_MAX - len(dispatch.held))
    if count <= 0:
        dispatch.more_wait = False
        return
    expected = tuple(dispatch.by_key) if turn.now < dispatch.recovering_until else ()
    _send(turn, dispatch, count, expected, probe=is_wary or dispatch.probed != turn.rules.template)
    dispatch.probed = turn.rules.template


def _send(
    turn: Turn, dispatch: Dispatching, count: int, expected: tuple[str, ...] = (), *, probe: bool = False
) -> None:
    dispatch.taking, dispatch.got, dispatch.got_again = count, 0, False
    command = TakeMessages(turn.command_id(), turn.record.uid, turn.namespace, count, probe, expected)
    turn.send(command, Sent("take"))


def settle(turn: Turn, dispatch: Dispatching, outcome: CommandEnded) -> None:
    state = turn.state
    dispatch.more_wait, dispatch.taking = dispatch.got == dispatch.taking == TAKE_MAX, None
    state.fresh_after = turn.now
    if outcome.result == "refused":
        grow_wary(turn, dispatch, Problem(outcome.reason, outcome.message))
    elif outcome.result == "unknown":
        note_refusal(turn, Problem(outcome.reason, outcome.message))
        dispatch.probed = ""
    else:
        state.creation.refusal = None
        dispatch.drained = None if dispatch.got else (turn.waiting or 0, turn.now)
        # What comes again comes first.
        if not dispatch.got_again:
            dispatch.recovering_until = min(dispatch.recovering_until, turn.now)
