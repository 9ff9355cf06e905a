"""`jobtide demo`: a busy queue and the calm after it, sped up, and then the same under KEDA's formulas."""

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
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import node, pod, policy
from jobtide.tools.simulator.run import Arrival, run_arrivals
from jobtide.tools.simulator.table import strategy_table
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job
from jobtide.views.terminal.decisions import decision_line, note_line

_WORKER = WorkerModel(pull_s=10, boot_s=25, work_s=120, patience_s=30)
_BURSTS = {5: 12, 70: 8, 160: 20}  # messages, by second
_STRAGGLERS = 10
_SPAN_S = 240
_JOBS_MAX = 40
_NODES = 6
_WEB_REPLICAS = 3
_CALM_S = 300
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
    program = "jobtide" if which("jobtide") or not which(sys.argv[0]) else sys.argv[0]
    console.print("\nThe run was recorded. To replay it:")
    console.print(
        f"  {shlex.join([program, 'replay', str(record), '--check'])}", markup=False, soft_wrap=True
    )
