"""Progress on standard error: a bar on a terminal, and elsewhere a line every few seconds."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

_LINE_INTERVAL_S = 3.0


@contextmanager
def showing_progress(total: int, unit: str) -> Iterator[Callable[[str, int], None]]:
    """Gives a function that takes the name of the part at hand, and how much of its `total` is done."""
    console = Console(stderr=True, highlight=False)
    due_at = time.monotonic() + _LINE_INTERVAL_S
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def advance(part: str, done: int) -> None:
            nonlocal due_at
            if console.is_terminal:
                bar.update(task, description=f"{part:9}", completed=done)
            elif time.monotonic() > due_at:
                due_at = time.monotonic() + _LINE_INTERVAL_S
                console.print(f"jobtide: {part}: {done:,} of {total:,} {unit}", markup=False)

        yield advance
