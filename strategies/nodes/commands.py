"""One command at a time for each node, and what its outcome means.

A write to a node is conditional on the version that we saw. So it is settled when the watch shows any
later version: by then it has either happened or never will. Until then it is sent again, unchanged, unless
it gives the node away: that is judged afresh each time.
"""

from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.node_commands import MarkNode, NodeCommand
from jobtide.pipeline.records.nodes.node import Marks, Node
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.scale_down import CommandKind, Progress, SentCommand, Tending
from jobtide.strategies.conditions import timestamp

RETRY_S = 2.0
_BUDGET_RETRY_S = 5.0
_REFUSAL_PAUSE_S = 10.0
_REST_S = 300.0
_CALL_PAUSE_MAX_S = 60.0


def send(turn: NodeTurn, node: Node, kind: CommandKind, command: NodeCommand, decision: str = "") -> None:
    marks = command.after if isinstance(command, MarkNode) else None
    tending = turn.state.tending.setdefault(node.name, Tending())
    tending.sent = SentCommand(kind, command.id, node.version, decision, marks)
    turn.send(command)


def mark(turn: NodeTurn, node: Node, marks: Marks, decision: str = "") -> None:
    send(
        turn, node, "mark", MarkNode(turn.command_id(), node.name, node.version, node.marks, marks), decision
    )


def is_free(turn: NodeTurn, name: str) -> bool:
    tending = turn.state.tending.get(name)
    return tending is None or (tending.sent is None and turn.reached(tending.retry_at))


def abandon(turn: NodeTurn, tending: Tending, problem: Problem) -> None:
    """Have the node reopened, and left alone for a while, since no round would see the cause."""
    assert tending.progress
    tending.progress.abandoned = problem
    tending.rests_until = turn.now + _REST_S
    tending.failure = f"its last drain failed, so it is left alone until {timestamp(tending.rests_until)}"
    tending.failure += f": {problem.message}"


def settle(turn: NodeTurn, node: Node, tending: Tending) -> None:
    sent = tending.sent
    if sent is None or sent.outcome is None:
        return
    outcome, progress = sent.outcome, tending.progress
    problem = Problem(outcome.reason, outcome.message)
    refused = outcome.result == "refused" and outcome.reason != "Gone"
    # Only a budget that our own evictions have spent can be expected to recover.
    must_wait = outcome.reason == "DisruptionBudget" and bool(
        outcome.evicted or (progress and (progress.evicted or progress.resumed))
    )
    if refused and sent.decision and not must_wait:
        drain = turn.state.drain_of(node.name)
        policy = drain.policy if drain else ""
        turn.decide(
            "command.failed", node.name, policy, outcome.reason, outcome.message, decision=sent.decision
        )
        sent.decision = ""
    if sent.kind in ("mark", "delete"):
        _settle_write(turn, node, tending, refused=refused and outcome.reason != "Changed")
        return
    tending.sent = None
    if progress is None:
        return
    if outcome.result == "unknown":
        tending.retry_at = turn.now + RETRY_S
        if sent.kind == "evict":  # any of them may have gone through
            progress.resumed = True
    match sent.kind, outcome.result:
        case "evict", _:
            progress.evicted += outcome.evicted
            if outcome.evicted:
                progress.advanced_at = turn.now
            if must_wait:
                tending.retry_at = turn.now + _BUDGET_RETRY_S
            elif refused:
                abandon(turn, tending, problem)
            turn.state.stir(node.name, turn.now)
        case "read", "done":
            _compare_pods(turn, node, progress, outcome)
        case "rehearse", "done":
            progress.rehearsed = True
        case "spare", "done":
            progress.machine = "spared"
        case _ if outcome.result == "done" or outcome.reason == "TooLate":
            progress.machine = "removed"
        case "call", _:
            asked_s = turn.now - node.marks.drain.since if node.marks.drain else 0.0
            tending.refusal, progress.call_at = problem, turn.now + min(asked_s, _CALL_PAUSE_MAX_S)
            tending.retry_at = turn.now + RETRY_S
        case "spare", "refused":
            tending.refusal, tending.retry_at = problem, turn.now + _REFUSAL_PAUSE_S
        case _, "refused":
            abandon(turn, tending, problem)
        case _:
            progress.obstacle = outcome.message


def _settle_write(turn: NodeTurn, node: Node, tending: Tending, *, refused: bool) -> None:
    sent = tending.sent
    assert sent and sent.outcome
    outcome = sent.outcome
    if refused:
        tending.sent, problem = None, Problem(outcome.reason, outcome.message)
        if sent.kind == "delete":
            abandon(turn, tending, problem)
        else:
            tending.refusal, tending.retry_at = problem, turn.now + _REFUSAL_PAUSE_S
        turn.state.want_round(turn.now)
    elif node.version != sent.version:
        tending.sent = tending.refusal = None
    elif turn.reached(outcome.time + RETRY_S):
        if sent.marks and not _releases(node, sent.marks):
            mark(turn, node, sent.marks, sent.decision)
        elif outcome.result == "unknown":
            tending.sent = None
            turn.state.stir(node.name, turn.now)  # rounds have taken a hand-off in flight for done


def _releases(node: Node, marks: Marks) -> bool:
    drain = marks.drain
    return drain is not None and drain != node.marks.drain and drain.is_on_offer


def _compare_pods(turn: NodeTurn, node: Node, progress: Progress, outcome: NodeCommandEnded) -> None:
    watched = turn.cluster.bound.get(node.name, {})
    for pod in outcome.pods:
        if pod.uid not in watched and not pod.resident and not pod.idle:
            progress.abandoned = Problem("PodArrived", f"pod {pod.title} came after the cordon")
    progress.pods_confirmed = {pod.uid: pod for pod in outcome.pods} == watched
    if not progress.pods_confirmed:
        turn.state.stir(node.name, turn.now)
