"""Progress on standard error: a bar on a terminal, and elsewhere a line every few seconds."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

_LINE_INTERVAL_S = 3.0


@contextmanager
def showing_progress(activity: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how much of `total` is done."""
    console = Console(stderr=True, highlight=False)
    due_at = time.monotonic() + _LINE_INTERVAL_S
    # With no thread of its own, since the work may fork.
    with Progress(
        console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(activity, total=total)

        def advance(done: int) -> None:
            nonlocal due_at
            bar.update(task, completed=done, refresh=True)
            if not console.is_terminal and time.monotonic() > due_at:
                due_at = time.monotonic() + _LINE_INTERVAL_S
                console.print(f"jobtide: {activity}: {done / total:.0%}")

        yield advance
