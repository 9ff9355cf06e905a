from itertools import chain

import click

from connectors.hosts import HostPattern
from jobtide.cli.values import Parsed, listed, parse_address, parse_namespace, setting, switch


@click.command()
@setting(
    "--namespace",
    "-n",
    multiple=True,
    type=Parsed("name", listed(parse_namespace)),
    help="Serve this namespace only; repeatable. All by default.",
)
@setting("--http", type=Parsed("host:port", parse_address), help="Serve /healthz, /readyz and /metrics here.")
@switch("--dry-run", default=False, help="Decide and log, but write nothing to the cluster.")
@setting(
    "--allow-host",
    multiple=True,
    type=Parsed("host[:port]", listed(HostPattern.parse)),
    help="A broker that ScaledJobs may name, with * for any text; repeatable. Any by default.",
)
@setting("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
@setting("--log-format", type=click.Choice(["json", "text"], False), default="json", show_default=True)
def run(
    namespace: tuple[list[str], ...],
    http: tuple[str, int] | None,
    dry_run: bool,
    allow_host: tuple[list[HostPattern], ...],
    log_level: str,
    log_format: str,
) -> None:
    """Run the controller, on KUBECONFIG or in-cluster credentials."""
    import asyncio
    import logging

    from jobtide.runtime.controller import run_controller
    from jobtide.runtime.logs import configure_logging
    from jobtide.runtime.options import RunOptions

    configure_logging(log_level, log_format)
    options = RunOptions(tuple(chain(*namespace)), http, dry_run, tuple(chain(*allow_host)))
    try:
        asyncio.run(run_controller(options))
    except ExceptionGroup:
        logging.getLogger("jobtide").exception("Stopping after an internal error")
        raise click.exceptions.Exit(1) from None
