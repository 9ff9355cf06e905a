from dataclasses import replace
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, get_args

import click

from jobtide.cli.values import Parsed, note, output_option, parse_seconds
from jobtide.errors import InputError, RunError
from jobtide.pipeline.records.scaled_job import Strategy

if TYPE_CHECKING:
    from jobtide.tools.simulator.assertions import Assertion
    from jobtide.tools.simulator.compare import Experiment

_SPAN_MAX_S = 86400


def _parse_span(text: str) -> float:
    if (seconds := parse_seconds(text)) > _SPAN_MAX_S:
        raise ValueError("must be at most 24h")
    return seconds


def _parse_share(text: str) -> float:
    try:
        if 0 <= (share := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return share
    except ValueError:
        pass
    raise ValueError("must be a share from 0 to 1, such as 0.2 or 20%")


def _parse_assertion(text: str) -> "Assertion":
    from jobtide.tools.simulator.assertions import Assertion

    return Assertion.parse(text)


_SPAN = Parsed("duration", _parse_span)


@click.command(context_settings={"show_default": True})
@click.option("--trace", metavar="CSV", help="Arrivals: a time column, and perhaps a duration column.")
@click.option("--time-column", metavar="NAME", help="If the trace's isn't called time or timestamp.")
@click.option("--duration-column", metavar="NAME", help="If the trace's isn't called duration.")
@click.option("--log", metavar="FILE|URL", help="Or the arrivals, and the spec, of a recorded log.")
@click.option("-f", "--filename", metavar="SPEC", help="Simulate this ScaledJob, under its own strategy.")
@click.option("--scaled-job", metavar="NAME", help="Which one, where the log or file has several.")
@click.option(
    "--strategy",
    "strategies",
    multiple=True,
    type=click.Choice((*get_args(Strategy), "dispatch")),
    help="Only this one; repeatable.",
)
@click.option("--pull", type=_SPAN, default="10s", help="From a Job's creation until its pod runs.")
@click.option("--boot", type=_SPAN, default="5s", help="From then until the worker takes a message.")
@click.option("--work", type=_SPAN, default="60s", help="For a message that has no duration of its own.")
@click.option("--patience", type=_SPAN, default="30s", help="How long a worker waits on an empty queue.")
@click.option(
    "--jitter",
    type=Parsed("share", _parse_share),
    is_flag=False,
    flag_value="0.2",
    default="0",
    help="Vary pull, boot and work by up to this share either way; 0.2 if none is given.",
)
@click.option(
    "--fail",
    type=Parsed("share", _parse_share),
    default="0",
    help="Under dispatch, the share of messages whose Jobs always fail.",
)
@click.option("--seed", default=0, help="For the jitter and the failures.")
@click.option(
    "--target-wait", type=_SPAN, help="Keep Jobs warm for this targetWait. With --html, also for others."
)
@click.option(
    "--max", "jobs_max", type=click.IntRange(1, 2**31 - 1), help="maxReplicaCount, else the spec's or 100."
)
@click.option("--tap/--no-tap", default=True, help="Whether exact hears arrivals, or only probes.")
@click.option(
    "--assert",
    "assertions",
    multiple=True,
    type=Parsed("condition", _parse_assertion),
    help="Exit 1 unless this holds, such as 'waitSeconds.p99 <= 37s' or 'exact.spareJobs < 1%'.",
)
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write charts to this page.")
@output_option("table", "json")
def simulate(
    strategies: tuple[str, ...],
    assertions: tuple["Assertion", ...],
    html: Path | None,
    output: str,
    **given: Any,
) -> None:
    """Show what would happen to a stream of messages, under each strategy or under a spec."""
    if bool(given["trace"]) == bool(given["log"]):
        raise click.UsageError("give the arrivals with either --trace CSV or --log FILE")
    if html and not html.parent.is_dir():
        raise InputError(f"--html: {html.parent} is not a folder")

    from jobtide.tools.simulator.compare import run_all, variants
    from jobtide.tools.simulator.table import OURS, strategy_table
    from jobtide.views.terminal.progress import showing_progress

    title, experiment = _set_up(SimpleNamespace(**given))
    by_default = (experiment.rules.strategy,) if given["filename"] else get_args(Strategy)
    names = list(
        dict.fromkeys((*(strategies or by_default), *(each.strategy for each in assertions if each.strategy)))
    )
    if given["fail"] and names != ["dispatch"]:
        raise click.UsageError("--fail needs dispatch: give --strategy dispatch alone, or a spec that has it")
    others = variants(experiment) if html and experiment.rules.target_wait_s is not None else {}
    ours = "dispatch" if "dispatch" in names else "exact"
    runs = [*((experiment, name) for name in names), *((each, ours) for each in others.values())]
    with showing_progress("simulating", len(experiment.arrivals) * len(runs)) as advance:
        results = run_all(runs, advance)
    summaries = dict(zip(names, results, strict=False))
    figures = {name: summary.figures() for name, summary in summaries.items()}
    for name, each in figures.items():
        if each["stranded"]:
            left_out = "; the waits leave them out" if output == "json" else ""
            note(f"under {name}, {each['stranded']} messages are never taken{left_out}")
        if each["deadLetters"]:
            note(f"under {name}, {each['deadLetters']} messages end as dead letters")

    setting, poll_s = experiment.describe(names), experiment.rules.polling_interval_s
    if output == "json":
        import orjson

        result = {"simulated": True, "strategies": [{"name": name, **each} for name, each in figures.items()]}
        click.echo(orjson.dumps(result, option=orjson.OPT_INDENT_2))
    else:
        from rich.console import Console

        Console(highlight=False).print(strategy_table(summaries, poll_s, setting))
    if html:
        from jobtide.tools.simulator.report import simulation_page, trade_off_chart

        compared = dict(zip(others, results[len(names) :], strict=True))
        compared |= {("keda", name): each for name, each in summaries.items() if name not in OURS}
        chart = trade_off_chart(compared) if others else ""
        try:
            html.write_text(simulation_page(title, setting, summaries, poll_s, chart), "utf-8", "replace")
        except OSError as error:
            raise RunError(f"{html}: {error.strerror}") from None
    if failures := [failure for each in assertions if (failure := each.failure(figures))]:
        raise RunError("; ".join(failures))


def _set_up(given: SimpleNamespace) -> tuple[str, "Experiment"]:
    from jobtide.connectors.trigger_types import read_scaled_job
    from jobtide.plugins import installed_stages
    from jobtide.tools.manifests.scaled_jobs import load_scaled_job, offline
    from jobtide.tools.replay import log_name
    from jobtide.tools.simulator import world
    from jobtide.tools.simulator.compare import Experiment
    from jobtide.tools.simulator.from_log import read_recorded
    from jobtide.tools.simulator.trace import read_trace
    from jobtide.tools.simulator.workers import WorkerModel

    if given.trace:
        manifest = world.scaled_job()
        arrivals = read_trace(given.trace, given.time_column, given.duration_column)
    else:
        manifest, arrivals = read_recorded(given.log, given.scaled_job)
    manifest = load_scaled_job(given.filename, given.scaled_job) if given.filename else offline(manifest)
    if given.filename and read_scaled_job(manifest)[0].rules.has_levels:
        raise InputError(f"{given.filename}: a cron trigger or a rate mode can't be simulated: leave it out")
    if given.jobs_max:
        manifest["spec"]["maxReplicaCount"] = given.jobs_max
    if given.target_wait is not None:
        manifest["spec"]["targetWait"] = f"{given.target_wait:f}s"
        if problem := read_scaled_job(manifest)[0].problem:
            raise InputError(f"--target-wait: {problem.message}")
    if given.fail:
        random = Random(given.seed)
        arrivals = [replace(each, poison=random.random() < given.fail) for each in arrivals]
    worker = WorkerModel(given.pull, given.boot, given.work, given.jitter, patience_s=given.patience)
    stages = list(installed_stages().values())
    title = Path(given.trace or log_name(given.log)).name
    return title, Experiment(manifest, arrivals, worker, given.tap, given.seed, stages)
