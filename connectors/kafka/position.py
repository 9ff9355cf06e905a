"""From which offset a partition's records count as work.

That is the group's commit, or the log's start where there is none. Two kinds of record would start Jobs
for ever, and are set aside once they have waited `PATIENCE_S`: those that a `latest` worker will skip for
want of a commit, and under `excludePersistentLag` those behind a commit that doesn't move. Later records
have their own time to wait, so nothing keeps them from starting a Job.
"""

from collections import deque

from jobtide.pipeline.specs.kafka import KafkaSettings

PATIENCE_S = 300.0  # time enough for a worker to be scheduled, pulled and booted
_MARKS_MAX = 10  # Arrivals within a tenth of that time share a deadline.


class Position:
    def __init__(self, settings: KafkaSettings, floor: int = 0) -> None:
        self.commit: int | None = None
        self.floor = floor  # The records before it were committed or set aside.
        self._settings = settings
        self._marks: deque[tuple[float, int]] = deque()  # a deadline, and the end of the records under it

    def follow(self, commit: int | None) -> bool:
        """Returns whether it has changed. Give None for one out of range: a worker resets then too."""
        if commit == self.commit:
            return False
        self.commit = commit
        self._marks.clear()
        if commit is not None:
            self.floor = commit
        elif not (self._skips_old_records or self._settings.scale_to_zero_on_invalid_offset):
            self.floor = 0  # The commit has expired, and a worker will read it all again.
        return True

    def wait(self, end: int, now: float) -> None:
        """Start the clock for new records, and raise the floor past those whose time is up."""
        if not (self._skips_old_records if self.commit is None else self._settings.exclude_persistent_lag):
            return
        marks = self._marks
        while marks and marks[0][0] <= now:
            self.floor = marks.popleft()[1]
        if end <= (marks[-1][1] if marks else self.floor):
            return
        if marks and marks[-1][0] >= now + PATIENCE_S:
            marks[-1] = (marks[-1][0], end)
        else:
            marks.append((now + PATIENCE_S * (1 + 1 / _MARKS_MAX), end))

    @property
    def _skips_old_records(self) -> bool:
        return self._settings.offset_reset_policy == "latest"
