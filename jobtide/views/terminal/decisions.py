"""Decisions as lines on a terminal. Text, not markup, since they quote users."""

from collections.abc import Callable

import click
from rich.console import Console
from rich.text import Text

from jobtide.pipeline.codec.envelope import encode_decision, format_time
from jobtide.pipeline.decisions import Decision
from jobtide.views.terminal.text import printable

_STYLES = {"jobs.create": "green", "jobs.delete": "magenta", "jobs.held": "yellow", "command.failed": "red"}


def _stamp(elapsed_s: float) -> tuple[str, str]:
    minutes, milliseconds = divmod(round(elapsed_s * 1000), 60_000)
    return f"{minutes:3}:{milliseconds / 1000:06.3f}  ", "dim"


def note_line(elapsed_s: float, note: str) -> Text:
    return Text.assemble(_stamp(elapsed_s), note)


def decision_line(decision: Decision, since: float | None = None) -> Text:
    """With `since`, for a single ScaledJob's run that began then."""
    jobs = decision.data.get("jobs")
    count = len(jobs) if isinstance(jobs, list) else ""
    when = (
        (f"{format_time(decision.time)[:-4]}Z  ", "dim") if since is None else _stamp(decision.time - since)
    )
    return Text.assemble(
        when,
        (f"{printable(decision.type):<11} {count:>3}  ", _STYLES.get(decision.type, "cyan")),
        (f"{printable(decision.subject)}  " if since is None or "node" in decision.data else "", "bold"),
        printable(decision.data.get("message") or decision.data.get("reason", "")),
    )


def decision_printer(output: str) -> Callable[[Decision], None]:
    if output == "json":
        return lambda decision: click.echo(encode_decision(decision))
    console = Console(highlight=False, soft_wrap=True)
    if not console.is_terminal:  # rich would take a quarter of a replay's time
        return lambda decision: click.echo(decision_line(decision).plain)
    return lambda decision: console.print(decision_line(decision))
