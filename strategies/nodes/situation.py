"""All that a round plans on."""

from dataclasses import dataclass, field

from jobtide.pipeline.records.nodes.node import Drain
from jobtide.pipeline.store.cluster import Cluster


@dataclass(slots=True)
class Situation:
    cluster: Cluster  # a view
    now: float
    drains: dict[str, Drain] = field(default_factory=dict)
    evicting: dict[str, None] = field(default_factory=dict)  # drains that may have spent a budget themselves
    resting: dict[str, float] = field(default_factory=dict)  # nodes whose drain failed, and until when
    unneeded_since: dict[str, float] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)  # on unneeded nodes, by policy
    hints: dict[str, str] = field(default_factory=dict)
    podless_jobs: dict[str, dict[str, int]] = field(default_factory=dict)  # their pods, by ScaledJob and Job
    review_at: float | None = None

    def before(self, time: float) -> bool:
        """Whether `time` is still to come. If so, there will be a round when it does."""
        if time <= self.now:
            return False
        if self.review_at is None or time < self.review_at:
            self.review_at = time
        return True
