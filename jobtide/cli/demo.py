import tempfile
from pathlib import Path

import click

from jobtide.cli.values import Parsed, parse_address

_LOOPBACK = "127.0.0.1:8090"


@click.command()
@click.option(
    "--record", type=click.Path(dir_okay=False, path_type=Path), help="Instead of a temporary file."
)
@click.option(
    "--dashboard",
    type=Parsed("address", parse_address),
    is_flag=False,
    flag_value=_LOOPBACK,
    metavar="[HOST:PORT]",
    help=f"Serve the dashboard of a busier cluster until stopped; on {_LOOPBACK} by default.",
)
def demo(record: Path | None, dashboard: tuple[str, int] | None) -> None:
    """Run the engine on a simulated broker and cluster. Needs nothing else."""
    if dashboard and record:
        raise click.UsageError("--record can't go with --dashboard, whose run has no end")
    if dashboard:
        import asyncio

        from jobtide.tools.demo.showcase import serve_showcase

        asyncio.run(serve_showcase(*dashboard))
    else:
        from jobtide.tools.demo.terminal import run_demo

        run_demo(record or Path(tempfile.mkdtemp(prefix="jobtide-"), "demo.jsonl"))
