"""`jobtide demo`: a few minutes of a busy queue, sped up, and then the same under KEDA's formulas."""

import time
from random import Random

from rich.console import Console

from jobtide.reports.decisions import decision_line, note_line
from jobtide.reports.strategies import strategy_table
from jobtide.simulator.agenda import START
from jobtide.simulator.run import Arrival, Summary, run_arrivals
from jobtide.simulator.workers import WorkerModel
from jobtide.simulator.world import World, scaled_job
from pipeline.events import Event
from pipeline.stage import Output

_WORKER = WorkerModel(pull_s=10, boot_s=25, work_s=120, patience_s=30)
_BURSTS = {5: 12, 70: 8, 160: 20}  # messages, by second
_STRAGGLERS = 10
_SPAN_S = 240
_JOBS_MAX = 40
_PAUSE_S = 0.25  # after each line on a terminal, so that it can be read


def demo_arrivals() -> list[Arrival]:
    random = Random(1)
    times = [float(second) for second, count in _BURSTS.items() for _ in range(count)]
    times += [round(random.uniform(10, _SPAN_S), 1) for _ in range(_STRAGGLERS)]
    return [Arrival(time) for time in sorted(times)]


def run_demo() -> None:
    console = Console(highlight=False)
    arrivals, worker = demo_arrivals(), _WORKER
    console.print(
        f"[bold]jobtide on a simulated broker and cluster.[/] {len(arrivals)} messages come in"
        f" {_SPAN_S // 60} minutes. A pod takes {worker.pull_s:g} s to pull its image and {worker.boot_s:g} s"
        f" to boot, takes one message and works for {worker.work_s:g} s; it gives up after"
        f" {worker.patience_s:g} s without one. At most {_JOBS_MAX} Jobs at a time.\n"
    )

    def show(event: Event, output: Output) -> None:
        for decision in output.decisions:
            console.print(decision_line(decision, START))
            if console.is_terminal:
                time.sleep(_PAUSE_S)

    summaries: dict[str, Summary] = {}
    for strategy in ("exact", "default", "accurate"):
        manifest = scaled_job("thumbnails", maxReplicaCount=_JOBS_MAX, scalingStrategy={"strategy": strategy})
        world = World(manifest, worker)
        if strategy == "exact":
            world.on_step = show
        summaries[strategy] = run_arrivals(world, arrivals)
        if strategy == "exact":
            done = sum(message.done for message in world.messages)
            console.print(note_line(world.agenda.elapsed_s, f"{done} messages done"), "")
    start_s = worker.pull_s + worker.boot_s
    caption = f"A wait runs from publish to take, and includes the pod's own {start_s:g} s."
    console.print(strategy_table(summaries, 30, caption))
