"""A custom stage that spares an image registry: at most 5 new Jobs in 10 seconds for each ScaledJob."""

from jobtide import Turn

JOBS = 5
WINDOW_S = 10.0


def ramp(turn: Turn) -> None:
    if turn.plan is None or not turn.plan.count:
        return
    # State goes in the notes, so that snapshots hold it and a replay decides alike.
    window = turn.notes.get("ramp")
    if window is None or turn.reached(window["until"]):
        window = turn.notes["ramp"] = {"until": turn.now + WINDOW_S, "before": turn.started}
        turn.reached(window["until"])  # asks for a turn when the window ends
    used = turn.started - window["before"]
    turn.plan.limit(JOBS - used, "Ramping", f"at most {JOBS} new Jobs in {WINDOW_S:g} s")
