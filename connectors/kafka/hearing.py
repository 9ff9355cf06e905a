"""One trigger's place at the bells. Where it has none, its end offsets have to be asked for."""

import math
import time
from collections.abc import Callable

from jobtide.connectors.kafka.bell import Bell
from jobtide.connectors.kafka.client import Leaders, Partition
from jobtide.connectors.kafka.cluster import Cluster
from jobtide.connectors.kafka.fetching import Fetched
from jobtide.connectors.kafka.survey import Survey
from jobtide.pipeline.records.problem import ProblemError

REJOIN_AFTER_S = 2.0  # from one joining to the next, after a bell has failed or a flood has driven us off


class Hearing:
    def __init__(self, cluster: Cluster, survey: Survey, wake: Callable[[], None]) -> None:
        self._cluster, self._survey, self._wake = cluster, survey, wake
        self._leaders: Leaders | None = None  # what is listened to
        self._bells: dict[Partition, Bell] = {}
        self._joined_at = -math.inf

    @property
    def is_on(self) -> bool:
        return self._leaders is not None

    def resume(self) -> None:
        """Listen to the partitions as last surveyed, if that is affordable."""
        survey, now = self._survey, time.monotonic()
        if self._leaders == survey.leaders:
            return
        if not self.is_on and (
            now < self._joined_at + REJOIN_AFTER_S or not survey.allowance.allows_listening
        ):
            return
        self.stop()
        self._leaders, self._joined_at = survey.leaders, now
        for partition, end in survey.tally.ends.items():
            bell = self._bells[partition] = self._cluster.bell(survey.leaders[partition], survey.isolation)
            bell.join(self, partition, end)

    def stop(self) -> None:
        for partition, bell in self._bells.items():
            bell.leave(self, partition)
        self._leaders, self._bells = None, {}

    def hear(self, fetched: Fetched, offset: int) -> None:
        try:
            is_news = self._survey.hear(fetched, offset)
        except ProblemError as error:
            self.lose_bell(error)
            return
        if fetched.data and not self._survey.allowance.allows_listening:
            self.stop()
            is_news = True
        if is_news:
            self._wake()

    def lose_bell(self, error: ProblemError) -> None:
        self.stop()
        self._survey.note_fetch_failure(error)
        self._wake()
