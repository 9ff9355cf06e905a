"""The finished Jobs that a history limit may delete, oldest first."""

from bisect import bisect_left, insort
from dataclasses import dataclass, field

from jobtide.pipeline.store.job import JobState


@dataclass(slots=True)
class History:
    line: list[tuple[float, str]] = field(default_factory=list)  # when each ended, and its name; sorted
    ended_at: dict[str, float] = field(default_factory=dict)  # of those in line

    def file(self, job: JobState) -> None:
        """Put it in line, or take it out, as it now stands."""
        record = job.record
        if record is None or record.deleting or record.holds_payload or job.dismissed:
            self.remove(job.name)
        elif self.ended_at.get(job.name) != record.ended_at:
            self.remove(job.name)
            self.ended_at[job.name] = record.ended_at
            insort(self.line, (record.ended_at, job.name))

    def remove(self, name: str) -> None:
        if name in self.ended_at:
            del self.line[bisect_left(self.line, (self.ended_at.pop(name), name))]
