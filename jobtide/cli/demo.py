import tempfile
from pathlib import Path

import click


@click.command()
@click.option(
    "--record", type=click.Path(dir_okay=False, path_type=Path), help="Instead of a temporary file."
)
def demo(record: Path | None) -> None:
    """Run the engine on a simulated broker and cluster. Needs nothing else."""
    from jobtide.demo import run_demo

    run_demo(record or Path(tempfile.mkdtemp(prefix="jobtide-"), "demo.jsonl"))
