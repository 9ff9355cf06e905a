"""Reporting the Jobs that jobtide would have made beside those that KEDA made."""

import asyncio
import logging
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs.beside_keda import Shadow

_INTERVAL_S = 5.0

log = logging.getLogger("jobtide")


class ShadowReport(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def covers(self, uid: str) -> bool:
        """Whether the ScaledJob is shadowed, so that no command for it may be carried out."""
        record = self._store.scaled_jobs[uid].record
        return record is not None and record.keda == "shadow"

    async def run(self) -> None:
        """Logs a ScaledJob's numbers when they have changed."""
        told: dict[str, tuple[int, int]] = {}
        while True:
            await asyncio.sleep(_INTERVAL_S)
            before, told = told, {}
            for record, shadow in self._shadowed():
                told[record.uid] = (shadow.by_jobtide, shadow.by_keda)
                if told[record.uid] != before.get(record.uid, (0, 0)):
                    _log("shadow.progress", "So far", record, shadow)

    def summarize(self) -> None:
        for record, shadow in sorted(self._shadowed(), key=lambda each: (each[0].namespace, each[0].name)):
            _log("shadow.summary", "In all", record, shadow)

    def collect(self) -> Iterator[Metric]:
        labels = ["namespace", "scaledjob"]
        jobs = CounterMetricFamily(
            "jobtide_shadow_jobs", "Jobs that jobtide would have made, and KEDA did.", labels=[*labels, "by"]
        )
        lead = SummaryMetricFamily(
            "jobtide_shadow_lead_seconds",
            "How long before KEDA jobtide would have made a Job.",
            labels=labels,
        )
        for record, shadow in self._shadowed():
            jobs.add_metric([record.namespace, record.name, "jobtide"], shadow.by_jobtide)
            jobs.add_metric([record.namespace, record.name, "keda"], shadow.by_keda)
            lead.add_metric([record.namespace, record.name], shadow.matched, shadow.lead_s)
        yield from (jobs, lead)

    def _shadowed(self) -> Iterator[tuple[ScaledJobRecord, Shadow]]:
        for state in self._store.scaled_jobs.values():
            if state.record and state.record.keda == "shadow":
                yield state.record, state.parts.get(Shadow) or Shadow()


def _log(type: str, lead: str, record: ScaledJobRecord, shadow: Shadow) -> None:
    fields: dict[str, object] = {"type": type, "namespace": record.namespace, "scaledJob": record.name}
    fields |= {"jobtideJobs": shadow.by_jobtide, "kedaJobs": shadow.by_keda}
    jobs = "1 Job" if shadow.by_jobtide == 1 else f"{shadow.by_jobtide} Jobs"
    text = f"{lead}, jobtide would have made {jobs} and KEDA made {shadow.by_keda}"
    if shadow.matched:
        lead_s = fields["meanLeadSeconds"] = round(shadow.lead_s / shadow.matched, 1)
        text += f"; jobtide was first for {shadow.matched}, by {lead_s:g} s on average"
    if record.problem:
        text += f"; it can't serve this ScaledJob: {record.problem.message}"
    log.info("%s", text, extra={"fields": fields})
