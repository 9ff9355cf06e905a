"""The same arrivals under several strategies."""

import gc
import os
import signal
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import Pool, RawArray
from typing import Any

from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.records.scaled_job import Rules
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.stage import Stage
from jobtide.strategies.jobs import job_stages
from jobtide.tools.simulator import shortcuts
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.run import Arrival, Summary, run_arrivals
from jobtide.tools.simulator.table import OURS
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World

# Without a share, KEDA's `custom` is its `default`.
CUSTOM_SHARE = "0.5"
# A trace's first arrival would otherwise always meet the very first poll.
_LEAD_S = 1.0
# Cleaning up changes no figure, and would take a good part of the time.
_KEEP_HISTORY = {"successfulJobsHistoryLimit": INT32_MAX, "failedJobsHistoryLimit": INT32_MAX}
_PARALLEL_FROM = 2000  # arrivals; below that, starting processes costs more than it saves


@dataclass(frozen=True, slots=True, eq=False)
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

    @property
    def eager_is_accurate(self) -> bool:
        return not self.stages and shortcuts.eager_is_accurate(self.rules, self.worker)

    def with_spec(self, spec: dict[str, Any]) -> "Experiment":
        return replace(self, manifest=self.manifest | {"spec": self.manifest["spec"] | spec})

    def run(self, strategy: str, on_step: Callable[[int], None] = lambda done: None) -> Summary:
        spec, rules = self.manifest["spec"], self.rules
        scaling = spec.get("scalingStrategy", {}) | {
            "strategy": "exact" if strategy == "dispatch" else strategy
        }
        if strategy != rules.strategy:
            scaling.setdefault("customScalingRunningJobPercentage", CUSTOM_SHARE)
        # A worker takes the trigger's `value` in messages, and reports as `claimedWhen` expects.
        worker = replace(
            self.worker, batch=max(int(rules.triggers[0].value), 1), ready_on_claim=bool(rules.claimed_when)
        )
        reported = {"claimedWhen": "Ready"} if rules.claimed_when else {}
        modes: dict[str, Any] = {"parallelismMode": "fixed"}  # the figures count Jobs, not pods
        modes["dispatch"] = spec.get("dispatch") or {} if strategy == "dispatch" else None
        if strategy not in (*OURS, rules.strategy):
            modes |= {"minReplicaMode": "buffer", "targetWait": None}  # as in KEDA
        spec = spec | {"scalingStrategy": scaling} | reported | modes | _KEEP_HISTORY
        later = [Arrival(each.at_s + _LEAD_S, each.work_s, each.poison) for each in self.arrivals]
        stages, monitor = job_stages(self.stages, polls_only=True), None
        if not self.stages and strategy in OURS:
            stages = shortcuts.deciding_stages()
        elif not self.stages:
            stages, monitor = (
                shortcuts.polling_stages([START + each.at_s for each in later]),
                shortcuts.PolledMonitor,
            )
        metadata = self.manifest["metadata"] | {"annotations": {}}  # a pause is no part of the question
        manifest = {"metadata": metadata, "spec": spec}
        world = World(manifest, worker, tap=self.tap, seed=self.seed, stages=stages)
        (workload,) = world.workloads.values()
        workload.monitor, world.controller.compacts = monitor, not self.stages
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
        if rules.target_wait_s is not None:
            text += f" jobtide keeps Jobs warm for a targetWait of {rules.target_wait_s:g} s."
        if "custom" in strategies and rules.strategy != "custom":
            share = CUSTOM_SHARE if rules.custom_running_share is None else rules.custom_running_share
            text += f" custom deducts {share} of the unfinished Jobs."
        return text


def variants(experiment: Experiment) -> dict[tuple[str, str], Experiment]:
    """By series and label. The first keeps nothing warm."""
    start_s, asked_s = experiment.worker.pull_s + experiment.worker.boot_s, experiment.rules.target_wait_s
    cold = {"targetWait": None, "minReplicaCount": 0}
    targets_s = sorted({round(start_s / 2), round(start_s / 4), asked_s or 0, 0}, reverse=True)
    # Buffers of the order of what comes within one start.
    times_s = sorted(each.at_s for each in experiment.arrivals)
    counts = sorted(
        index - bisect_right(times_s, time_s - start_s) + 1 for index, time_s in enumerate(times_s)
    )
    typical, high = counts[len(counts) // 2], counts[len(counts) * 19 // 20]
    sizes = sorted(
        {max(round(each), 1) for each in (typical / 2, typical, (typical + high) / 2, high, high * 1.25)}
    )
    buffer = cold | {"minReplicaMode": "buffer"}
    return {
        ("none", "no warm Jobs"): experiment.with_spec(cold),
        **{
            ("exact", f"{each:g} s"): experiment.with_spec(cold | {"targetWait": f"{each:f}s"})
            for each in targets_s
        },
        **{
            ("buffer", f"{each:,}"): experiment.with_spec(buffer | {"minReplicaCount": each})
            for each in sizes
        },
    }


def run_all(runs: Sequence[tuple[Experiment, str]], on_progress: Callable[[int], None]) -> list[Summary]:
    """Each under its strategy. `on_progress` is told how many messages are done, in all of them together."""
    alike = [
        (each, "accurate" if name == "eager" and each.eager_is_accurate else name) for each, name in runs
    ]
    distinct = list(dict.fromkeys(alike))
    if len(runs[0][0].arrivals) < _PARALLEL_FROM:
        summaries = [experiment.run(strategy) for experiment, strategy in distinct]
    else:
        done = RawArray("q", len(distinct))
        with Pool(
            min(len(distinct), os.cpu_count() or 1), _adopt, (distinct, done), maxtasksperchild=1
        ) as pool:
            results = pool.map_async(_run_adopted, range(len(distinct)), chunksize=1)
            while not results.ready():
                results.wait(0.2)
                on_progress(sum(done) * len(runs) // len(distinct))
            summaries = results.get()
    return [summaries[distinct.index(run)] for run in alike]


_adopted: tuple[Sequence[tuple[Experiment, str]], Any]


def _adopt(runs: Sequence[tuple[Experiment, str]], done: Any) -> None:
    global _adopted
    _adopted = (runs, done)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    gc.disable()  # nearly all that is made stays in use, until the run ends with its process


def _run_adopted(index: int) -> Summary:
    runs, done = _adopted
    experiment, strategy = runs[index]
    return experiment.run(strategy, partial(done.__setitem__, index))
