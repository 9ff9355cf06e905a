"""`jobtide demo`: a busy queue and the calm after it, sped up, and then the same under KEDA's formulas.

Last comes steady traffic, with and without `targetWait`.
"""

import shlex
import sys
import time
from importlib.metadata import version
from pathlib import Path
from random import Random
from shutil import which

from rich.console import Console

from jobtide.connectors.logfile import LogFile
from jobtide.errors import InputError
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.events import Event
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.stage import Output, Stage
from jobtide.plugins import installed_stages
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.report.status import warm_status
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import node, pod, policy
from jobtide.tools.simulator.run import Arrival, run_arrivals
from jobtide.tools.simulator.table import strategy_table
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job
from jobtide.views.terminal.decisions import decision_line, note_line
from jobtide.views.words import warm_lines

_WORKER = WorkerModel(pull_s=10, boot_s=25, work_s=120, patience_s=30)
_BURSTS = {5: 12, 70: 8, 160: 20}  # messages, by second
_STRAGGLERS = 10
_SPAN_S = 240
_JOBS_MAX = 40
_NODES = 6
_WEB_REPLICAS = 3
_CALM_S = 300
_STEADY_WORKER = WorkerModel(pull_s=10, boot_s=25, work_s=120, patience_s=300)
_STEADY_MESSAGES = 600
_STEADY_GAP_S = 4
_TARGET_WAIT = "5s"
_PAUSE_S = 0.2  # after each line on a terminal, so that it can be read


def demo_arrivals() -> list[Arrival]:
    random = Random(1)
    times = [float(second) for second, count in _BURSTS.items() for _ in range(count)]
    times += [round(random.uniform(10, _SPAN_S), 1) for _ in range(_STRAGGLERS)]
    return [Arrival(time) for time in sorted(times)]


def _world(strategy: str, stages: list[Stage]) -> World:
    manifest = scaled_job("thumbnails", maxReplicaCount=_JOBS_MAX, scalingStrategy={"strategy": strategy})
    return World(manifest, _WORKER, stages=job_stages(stages, polls_only=True))


def run_demo(record: Path) -> None:
    try:
        log = LogFile(record, bytes_max=1, parts_kept=1)  # so an earlier recording is moved aside
    except ProblemError as error:
        raise InputError(f"--record: {error}") from None
    console = Console(highlight=False)
    arrivals, worker, stages = demo_arrivals(), _WORKER, installed_stages()
    console.print(
        f"[bold]jobtide on a simulated broker and cluster.[/] {len(arrivals)} messages come in"
        f" {_SPAN_S // 60} minutes. A pod takes {worker.pull_s:g} s to pull its image and {worker.boot_s:g} s"
        f" to boot, takes one message and works for {worker.work_s:g} s; it gives up after"
        f" {worker.patience_s:g} s without one. At most {_JOBS_MAX} Jobs at a time, on"
        f" {_NODES} nodes that are given back once they have been unneeded for 2 minutes.\n"
    )
    world = _world("exact", list(stages.values()))
    encoder = LogEncoder(world.controller.engine.store, version("jobtide"), list(stages))
    lines = encoder.start(world.agenda.now)

    nodes = world.nodes
    nodes.add(*(node(f"node-{number + 1}", "8") for number in range(_NODES)))
    nodes.add(*(pod(f"web-{number + 1}") for number in range(_WEB_REPLICAS)))
    nodes.add(policy(unneededTime="2m", minNodes=1, removal="DeleteNode"))

    def show(event: Event, output: Output) -> None:
        lines.extend(encoder.step(event, output.decisions))
        for decision in output.decisions:
            console.print(decision_line(decision, START))
            if console.is_terminal:
                time.sleep(_PAUSE_S)

    world.on_step = show
    world.use_nodes(lambda: max(nodes.free_cpu().items(), key=lambda each: each[1])[0])
    summaries = {"exact": run_arrivals(world, arrivals)}
    done = sum(message.done for message in world.messages)
    console.print(note_line(world.agenda.elapsed_s, f"{done} messages done"))
    world.agenda.run_for(_CALM_S)
    given_back = _NODES - len(nodes.objects["Node"])
    console.print(note_line(world.agenda.elapsed_s, f"{given_back} of {_NODES} nodes given back\n"))
    log.append(lines, starts_segment=True)
    log.close()

    summaries |= {name: run_arrivals(_world(name, []), arrivals) for name in ("default", "accurate")}
    caption = (
        f"A wait runs from publish to take, and includes the pod's own {worker.pull_s + worker.boot_s:g} s."
    )
    console.print(strategy_table(summaries, world.cluster.scaled_job.rules.polling_interval_s, caption))
    _show_target_wait(console)
    program = "jobtide" if which("jobtide") or not which(sys.argv[0]) else sys.argv[0]
    console.print("\nThe run was recorded. To replay it:")
    console.print(
        f"  {shlex.join([program, 'replay', str(record), '--check'])}", markup=False, soft_wrap=True
    )


def _show_target_wait(console: Console) -> None:
    random = Random(1)
    span_s = _STEADY_MESSAGES * _STEADY_GAP_S
    arrivals = [Arrival(at_s) for at_s in sorted(random.uniform(0, span_s) for _ in range(_STEADY_MESSAGES))]
    cold, warm = (
        World(scaled_job("thumbnails", **spec), _STEADY_WORKER) for spec in ({}, {"targetWait": _TARGET_WAIT})
    )
    states, pool = warm.controller.engine.store.scaled_jobs.values(), list[str]()
    warm.agenda.after(span_s / 2, lambda: pool.extend(warm_lines(warm_status(*states) or {})))
    summaries = {
        "no warm Jobs": run_arrivals(cold, arrivals),
        f"targetWait {_TARGET_WAIT}": run_arrivals(warm, arrivals),
    }
    console.print(
        f"\n[bold]targetWait takes the pod's start out of the wait.[/] Now a message comes about every"
        f" {_STEADY_GAP_S} s for {span_s // 60} minutes, and a worker waits {_STEADY_WORKER.patience_s:g} s"
        " for one. jobtide learns the traffic and the start, and keeps enough Jobs warm for 95% of messages"
        " to be taken within the target.\n"
    )
    console.print(strategy_table(summaries, 0, f"The pool, halfway through: {pool[0]}."))
