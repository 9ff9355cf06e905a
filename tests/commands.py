"""Running jobtide's commands, and the examples, as a user would."""

import asyncio
import os
import subprocess
import sys
import zipfile
from contextlib import asynccontextmanager
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def jobtide(*arguments, stdin=None, **env):
    command = [sys.executable, "-m", "jobtide", *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, env=os.environ | env, check=False
    )


@asynccontextmanager
async def background(output: Path, *arguments, **env):
    """Python with these arguments, until SIGTERM on exit. All that it prints goes to `output`."""
    with output.open("wb") as file:
        process = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdout=file, stderr=file, env=os.environ | env
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()


def unpack_wheel(project: Path, scratch: Path) -> Path:
    """A folder that, on PYTHONPATH, is as good as the project installed."""
    (wheel,) = WheelBuilder(str(project)).build(directory=str(scratch), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch / "site")
    return scratch / "site"
