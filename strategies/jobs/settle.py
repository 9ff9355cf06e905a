"""Seeing creates and deletes through, before anything is counted."""

from jobtide.pipeline.stage import Turn
from jobtide.strategies.jobs.create import resend_creates, settle_create
from jobtide.strategies.jobs.delete import settle_delete


def settle_commands(turn: Turn) -> None:
    outcome = turn.outcome
    if outcome and outcome[0].kind == "create":
        settle_create(turn, *outcome)
    if turn.state.creation.resend_at is not None:
        resend_creates(turn)
    if outcome and outcome[0].kind == "delete":
        settle_delete(turn, *outcome)
