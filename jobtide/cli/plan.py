import click

from jobtide.cli.values import note, output_option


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
def plan(dumps: tuple[str, ...], policy: str | None, output: str) -> None:
    """Show which nodes could be given back, and why the others stay. Changes nothing."""
    import gc
    import time

    # Collections would walk a large dump again and again, and find nothing.
    gc.disable()
    from jobtide.strategies.nodes.planner import plan_now
    from jobtide.tools.plan.sources import load_cluster
    from jobtide.views.terminal.plan import plan_json, plan_table

    now = time.time()
    cluster, warnings = load_cluster(dumps, policy, now)
    for warning in warnings:
        note(f"warning: {warning}")
    verdicts = plan_now(cluster, now).verdicts
    click.echo((plan_json if output == "json" else plan_table)(cluster, verdicts))
    gc.freeze()
    gc.enable()
