"""The same arrivals under several strategies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from jobtide.simulator.run import Arrival, Summary, run_arrivals
from jobtide.simulator.workers import WorkerModel
from jobtide.simulator.world import World
from pipeline.records.scaled_job import Rules
from pipeline.specs.reading import read_scaled_job
from pipeline.stage import Stage
from strategies.jobs import job_stages

# Without a share, KEDA's `custom` is its `default`.
CUSTOM_SHARE = "0.5"
# A trace's first arrival would otherwise always meet the very first poll.
_LEAD_S = 1.0


@dataclass(frozen=True, slots=True)
class Experiment:
    manifest: dict[str, Any]  # made `offline`
    arrivals: Sequence[Arrival]
    worker: WorkerModel
    tap: bool = True
    seed: int = 0
    stages: Sequence[Stage] = ()

    @property
    def rules(self) -> Rules:
        return read_scaled_job(self.manifest)[0].rules

    def run(self, strategy: str, on_step: Callable[[int], None] = lambda done: None) -> Summary:
        spec, rules = self.manifest["spec"], self.rules
        scaling = spec.get("scalingStrategy", {}) | {"strategy": strategy}
        if strategy != rules.strategy:
            scaling.setdefault("customScalingRunningJobPercentage", CUSTOM_SHARE)
        # A worker takes the trigger's `value` in messages, and reports as `claimedWhen` expects.
        worker = replace(
            self.worker, batch=max(int(rules.triggers[0].value), 1), ready_on_claim=bool(rules.claimed_when)
        )
        reported = {"claimedWhen": "Ready"} if rules.claimed_when else {}
        manifest = self.manifest | {"spec": spec | {"scalingStrategy": scaling} | reported}
        world = World(manifest, worker, tap=self.tap, seed=self.seed, stages=job_stages(self.stages))
        later = [Arrival(each.at_s + _LEAD_S, each.work_s) for each in self.arrivals]
        return run_arrivals(world, later, on_step)

    def describe(self, strategies: Sequence[str]) -> str:
        worker, rules = self.worker, self.rules
        own = any(each.work_s is not None for each in self.arrivals)
        work = "as long as the trace says" if own else f"{worker.work_s:g} s"
        jitter = f", each ±{worker.jitter:.0%}" if worker.jitter else ""
        text = (
            f"Pods pull for {worker.pull_s:g} s, boot for {worker.boot_s:g} s and work {work}{jitter},"
            f" or give up after {worker.patience_s:g} s without a message. At most {rules.jobs_max:,} Jobs at"
            " a time. A wait runs from publish to take. A spare Job takes no message; an idle one has booted"
            " and has none."
        )
        if "exact" in strategies:
            text += " exact hears each arrival." if self.tap else " exact only probes."
        if "custom" in strategies and rules.strategy != "custom":
            share = CUSTOM_SHARE if rules.custom_running_share is None else rules.custom_running_share
            text += f" custom deducts {share} of the unfinished Jobs."
        return text

    def compare(self, strategies: Sequence[str], on_step: Callable[[str, int], None]) -> dict[str, Summary]:
        return {strategy: self.run(strategy, partial(on_step, strategy)) for strategy in strategies}
