"""Decisions as lines on a terminal. Text, not markup, since they quote users."""

from rich.text import Text

from pipeline.decisions import Decision

_STYLES = {"jobs.create": "green", "jobs.delete": "magenta", "jobs.held": "yellow", "command.failed": "red"}


def _stamp(elapsed_s: float) -> tuple[str, str]:
    minutes, milliseconds = divmod(round(elapsed_s * 1000), 60_000)
    return f"{minutes:3}:{milliseconds / 1000:06.3f}  ", "dim"


def note_line(elapsed_s: float, note: str) -> Text:
    return Text.assemble(_stamp(elapsed_s), note)


def decision_line(decision: Decision, since: float) -> Text:
    jobs = decision.data.get("jobs")
    return Text.assemble(
        _stamp(decision.time - since),
        (f"{decision.type:<11} {len(jobs) if jobs else '':>3}  ", _STYLES.get(decision.type, "cyan")),
        "".join(each if each.isprintable() else " " for each in decision.data["message"]),
    )
