import asyncio
import time
from collections.abc import Callable
from typing import Any

import click

from jobtide.cli.values import Parsed, note, output_option, parse_namespace, parse_target, uncollected
from jobtide.views.terminal.text import as_json

_NODE_KINDS = ("node", "nodes", "no")
_SCALED_JOB_KINDS = ("scaledjob", "scaledjobs", "jsj")

_namespace_option = click.option(
    "--namespace",
    "-n",
    type=Parsed("name", parse_namespace),
    help="Look in this namespace only. By default in all that you may read.",
)


@click.command()
@_namespace_option
@click.option("--all-namespaces", "-A", "everywhere", is_flag=True, help="The default; overrides -n.")
@output_option("table", "json")
@uncollected()
def status(namespace: str | None, everywhere: bool, output: str) -> None:
    """Show what each ScaledJob and ScaleDownPolicy is doing, and why."""
    from jobtide.tools.inspection.answers import read_status
    from jobtide.views.terminal.inspection import status_text

    _print(asyncio.run(read_status("" if everywhere else namespace or "")), output, status_text)


@click.command()
@click.argument("name", type=Parsed("name", parse_target))
@_namespace_option
@output_option("text", "json")
@uncollected()
def explain(name: tuple[str, str], namespace: str | None, output: str) -> None:
    """Say why a ScaledJob creates no Job now, or why a node stays.

    NAME is a ScaledJob in any namespace or a node; or NAMESPACE/NAME, or node/NAME.
    """
    from jobtide.tools.inspection.answers import read_explanation
    from jobtide.tools.inspection.finding import Target
    from jobtide.views.terminal.inspection import explanation_text

    prefix, bare = name
    if prefix in _NODE_KINDS:
        target = Target(bare, is_node=True)
    elif prefix in ("", *_SCALED_JOB_KINDS):
        target = Target(bare, namespace or "", is_scaled_job=bool(prefix or namespace))
    elif namespace in (None, prefix):
        target = Target(bare, prefix, is_scaled_job=True)
    else:
        raise click.UsageError(f"{prefix}/{bare} isn't in namespace {namespace}; leave out -n")
    _print(asyncio.run(read_explanation(target)), output, explanation_text)


def _print(answer: dict[str, Any], output: str, as_text: Callable[[dict[str, Any], float], str]) -> None:
    click.echo(as_json(answer) if output == "json" else as_text(answer, time.time()))
    for warning in answer["warnings"]:
        note(f"warning: {warning}")
