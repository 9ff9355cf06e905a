"""The same parts on another commit, in the same run and with the same libraries."""

import asyncio
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import click
import orjson

from bench.parts import PARTS
from bench.report import Result
from bench.stand import Stand

_ROOT = Path(__file__).parents[1]


def check_out(commit: str, stand: Stand) -> Path:
    archive = subprocess.run(
        ["git", "archive", "--end-of-options", commit], cwd=_ROOT, capture_output=True, check=False
    )
    if archive.returncode:
        raise click.BadParameter(archive.stderr.decode().strip(), param_hint="--against")
    (source := stand.scratch / "against").mkdir()
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    return source


def compare(result: Result, source: Path, stand: Stand) -> None:
    """Gives each of the result's figures its value in `source`."""
    with patch.dict(os.environ, PYTHONPATH=str(source), PYTHONSAFEPATH="1"):
        if PARTS[result.part].in_process:  # It knows the code from inside, so only that commit's own will do.
            out = stand.scratch / f"{result.part}.json"
            command = [sys.executable, "-m", "bench", result.part, "--json", out, *["--quick"] * stand.quick]
            subprocess.run(command, cwd=source, stdout=subprocess.DEVNULL, check=False)
            values = [each["value"] for each in orjson.loads(out.read_bytes())["parts"][0]["figures"]]
        else:
            asyncio.run(PARTS[result.part].run(stand, other := Result(result.part)))
            values = [each.value for each in other.figures]
    # In order, since names hold measured counts. What the other commit can't do comes last.
    for index, (figure, value) in enumerate(zip(result.figures, values, strict=False)):
        result.figures[index] = replace(figure, against=value)
