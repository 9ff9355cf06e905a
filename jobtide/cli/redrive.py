from functools import partial
from typing import Any

import click

from jobtide.cli.serving import identity_options
from jobtide.cli.values import Parsed, output_option, parse_namespace, parse_target
from jobtide.connectors.hosts import Address
from jobtide.views.terminal.text import as_json, printable


def _parse_forward(text: str) -> tuple[Address | None, Address]:
    broker, _, local = text.rpartition("=")
    try:
        addresses = [Address.parse(each, 0) for each in (broker, local) if each]
    except ValueError:
        addresses = []
    if not local or not addresses or not all(each.port for each in addresses):
        raise ValueError("must be HOST:PORT, or BROKER:PORT=HOST:PORT")
    return addresses[0] if broker else None, addresses[-1]


@click.command()
@click.argument("name", type=Parsed("name", parse_target))
@click.option("--namespace", "-n", type=Parsed("name", parse_namespace), help="By default any that has it.")
@click.option("--dry-run", is_flag=True, help="Say how many would go, and send none.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Send at most this many.")
@click.option(
    "--reason",
    "reasons",
    multiple=True,
    metavar="REASON",
    help="Send only letters with this reason, such as Failed, Deleted or OOMKilled. Repeatable.",
)
@click.option(
    "--address",
    "forwards",
    multiple=True,
    type=Parsed("host:port", _parse_forward),
    help="Reach the broker here, as through kubectl port-forward. For several brokers, repeat it as"
    " BROKER:PORT=HOST:PORT.",
)
@click.option(
    "--cluster-secrets",
    type=Parsed("namespace", parse_namespace),
    help="As for jobtide run, if the trigger has a ClusterTriggerAuthentication.",
)
@identity_options
@output_option("text", "json")
def redrive(name: tuple[str, str], namespace: str | None, output: str, **given: Any) -> None:
    """Send a ScaledJob's dead letters back to its queue."""
    from jobtide.tools import redrive as tool
    from jobtide.tools.inspection.finding import Target
    from jobtide.views.terminal.progress import showing_progress

    if name[0] and namespace not in (None, name[0]):
        raise click.UsageError(f"{'/'.join(name)} isn't in namespace {namespace}; leave out -n")
    target = Target(name[1], name[0] or namespace or "", is_scaled_job=True)
    request = tool.Request(target, forwards=dict(given.pop("forwards")), **given)
    result = tool.redrive(request, partial(showing_progress, "sending dead letters back"))
    if output == "json":
        about = {"queue": result.queue, "deadLetter": result.dead_letter, "dryRun": request.dry_run}
        click.echo(
            as_json(about | {"found": result.found, "sent": result.sent, "reasons": dict(result.reasons)})
        )
        return
    why = ", ".join(f"{count} {reason}" for reason, count in result.reasons.most_common())
    text = f"{result.sent} of {result.found} dead letters from {result.dead_letter} back to {result.queue}"
    click.echo(printable(f"{'Would send' if request.dry_run else 'Sent'} {text}{f' ({why})' if why else ''}"))
