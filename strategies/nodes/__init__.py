"""Which nodes can go, and their drains."""

from jobtide.pipeline.stage import NodeStage, NodeTurn
from jobtide.strategies.nodes.awaited import name_awaited_jobs
from jobtide.strategies.nodes.cordons import mark_bookings, start_drains
from jobtide.strategies.nodes.drain import advance_drains
from jobtide.strategies.nodes.rounds import Rounds, follow_podless_jobs
from jobtide.strategies.nodes.status import report_policies

# Drains under way get a free slot before new ones do.
_ACTS = (advance_drains, start_drains, mark_bookings, name_awaited_jobs, follow_podless_jobs, report_policies)


def node_stages() -> tuple[NodeStage, ...]:
    """The stages in their order, for one engine."""
    return (Rounds(), _act)


def _act(turn: NodeTurn) -> None:
    """Not after each slice of a round, but when something has happened, or a time has come."""
    if turn.state.act_at is None or turn.now < turn.state.act_at:
        return
    turn.state.act_at = None
    for stage in _ACTS:
        stage(turn)
