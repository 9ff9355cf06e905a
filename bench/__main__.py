"""`python -m bench`."""

import asyncio
import signal
import traceback
from pathlib import Path

import click

from bench.against import check_out, compare
from bench.parts import PARTS
from bench.report import Result, as_json, as_markdown, print_table
from bench.stand import Stand
from tests.feeds import KINDS

_PARTS_HELP = "\b\nParts (* runs by default):\n" + "\n".join(
    f"{'*' if part.by_default else ' '} {name:12} {part.summary}" for name, part in PARTS.items()
)


def _run(name: str, stand: Stand, result: Result, other: Path | None) -> None:
    click.echo(f"Measuring {name}: {PARTS[name].summary}", err=True)
    try:
        asyncio.run(PARTS[name].run(stand, result))
        if other:
            compare(result, other, stand)
    except Exception as error:  # The other parts are still worth their time.
        traceback.print_exc()
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = str(error).partition("\n")[0]
        result.error = f"failed with {type(error).__name__}: {cause}"


@click.command(epilog=_PARTS_HELP)
@click.argument("names", nargs=-1, type=click.Choice([*PARTS, "default"]), metavar="[PART]...")
@click.option("--json", "json_file", type=click.Path(dir_okay=False, path_type=Path), help="Write this too.")
@click.option("--against", metavar="COMMIT", help="Run each part on this commit too, and compare.")
@click.option("--markdown", is_flag=True, help="Print the table as Markdown.")
@click.option("--samples", type=click.IntRange(1), default=Stand.samples, help="For each source's latency.")
@click.option(
    "--type", "kinds", multiple=True, type=click.Choice(list(KINDS)), help="Of the types, only this."
)
@click.option("--soak-minutes", type=click.FloatRange(1), default=Stand.soak_minutes)
@click.option("--quick", is_flag=True, help="Tiny sizes, to see that it runs. The figures mean nothing.")
def main(
    names: tuple[str, ...], json_file: Path | None, markdown: bool, against: str | None, **settings
) -> None:
    """Measure jobtide on real servers, which are started here. Exits 1 if a part fails or misses a target."""
    defaults = not names or "default" in names
    chosen = [name for name, part in PARTS.items() if name in names or (defaults and part.by_default)]
    stand, results = Stand(**settings), []

    def save() -> None:
        if json_file:
            try:
                json_file.write_bytes(as_json(results, quick=stand.quick))
            except OSError as error:
                raise click.BadParameter(f"{json_file}: {error.strerror}", param_hint="--json") from None

    save()
    with stand.cleanup:
        other = check_out(against, stand) if against else None
        try:
            for name in chosen:
                results.append(Result(name))
                try:
                    _run(name, stand, results[-1], other)
                finally:
                    save()
        finally:
            click.echo(as_markdown(results)) if markdown else print_table(results)
    missed = not stand.quick and any(figure.met is False for each in results for figure in each.figures)
    raise SystemExit(missed or any(each.error for each in results))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or `jobtide run` would be left running
    main(prog_name="python -m bench")
