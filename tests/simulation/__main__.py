"""The long run."""

import time
import traceback
from collections import Counter
from itertools import chain, count
from random import randrange

import click

from jobtide.cli.values import Parsed
from jobtide.pipeline.specs.notation import parse_ranges
from tests.simulation.breaks import BREAKS
from tests.simulation.promises import BrokenPromiseError
from tests.simulation.trial import Trial


@click.command()
@click.option("--seeds", type=Parsed("ranges", parse_ranges), help="Such as 0-999 or 7,12.")
@click.option("--minutes", type=float, help="Stop after this long. Without --seeds, start at a random one.")
@click.option("--story", is_flag=True, help="Print each fault and decision.")
@click.option("--break", "bug", type=click.Choice(BREAKS), help="Put this bug in first.")
def main(seeds, minutes, story, bug):
    """Simulate Jobs and nodes under faults, and check jobtide's promises. Exits 1 if one is broken."""
    if not seeds and not minutes:
        raise click.UsageError("give --seeds or --minutes")
    chosen = chain(*(range(low, high + 1) for low, high in seeds)) if seeds else count(randrange(10**9))
    ends_at = time.monotonic() + 60 * (minutes or float("inf"))
    command = "python -m tests.simulation"
    if bug:
        command += f" --break {bug}"
        BREAKS[bug].applied().start()
    totals, suffered = Counter(), Counter()
    for seed in chosen:
        trial = Trial(seed, tell=click.echo if story else None, kinds=BREAKS[bug].kinds if bug else ())
        try:
            trial.run()
        except Exception as error:
            totals["failed"] += 1
            what = error if isinstance(error, BrokenPromiseError) else traceback.format_exc()
            click.echo(f"seed {seed} at {trial.setting.agenda.elapsed_s:.1f} s: {what}")
            click.echo(f"  again: {command} --seeds {seed} --story")
        totals.update(
            seeds=1, steps=trial.steps, jobs=sum(each.jobs.created for each in trial.setting.tenants)
        )
        totals.update(each.type for each in trial.setting.world.decisions if each.type.startswith("node."))
        suffered += trial.faults.suffered
        if time.monotonic() > ends_at:
            break
    for counts in (suffered, totals):
        click.echo(", ".join(f"{name} {number}" for name, number in sorted(counts.items())))
    raise SystemExit(bool(totals["failed"]))


main()
