import time
from contextlib import suppress

import click

from jobtide.cli.values import note, output_option, uncollected
from jobtide.errors import RunError


@click.command()
@click.option(
    "--filename",
    "-f",
    "dumps",
    multiple=True,
    metavar="DUMP",
    help="Output of kubectl get -o json or -o yaml (- is standard input); repeatable. Live by default.",
)
@click.option(
    "--policy", metavar="FILE", help="Try the ScaleDownPolicy in this file, in place of all others."
)
@output_option("table", "json")
@uncollected()
def plan(dumps: tuple[str, ...], policy: str | None, output: str) -> None:
    """Show which nodes could be given back, and why the others stay. Changes nothing."""
    # Outside the handler, whose traceback holds all that was read, there is room to say so.
    with suppress(MemoryError):
        return _show_plan(dumps, policy, output)
    raise RunError(
        f"{', '.join(dumps) or 'the cluster'}: too large for the memory that this process may use;"
        " raise its limit, or dump fewer objects"
    )


def _show_plan(dumps: tuple[str, ...], policy: str | None, output: str) -> None:
    from jobtide.strategies.nodes.planner import plan_now
    from jobtide.tools.plan.assembly import load_cluster
    from jobtide.views.terminal.plan import plan_json, plan_table

    now = time.time()
    cluster, warnings = load_cluster(dumps, policy, now)
    for warning in warnings:
        note(f"warning: {warning}")
    verdicts = plan_now(cluster, now).verdicts
    click.echo((plan_json if output == "json" else plan_table)(cluster, verdicts))
