"""Installs the servers from conda-forge, once per machine."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

INSTALLERS = ("micromamba", "mamba", "conda")


class NotInstalled(Exception):
    """A server is missing and couldn't be installed. The message says what to do."""


def install(name: str, *packages: str) -> Path:
    """Return the prefix that holds exactly these packages, installing them if need be."""
    root = Path(os.environ.get("JOBTIDE_TEST_SERVERS") or "~/.cache/jobtide/servers").expanduser().resolve()
    root.mkdir(parents=True, exist_ok=True)
    prefix = root / name
    # Written last, so that an interrupted install, or one of other versions, is done again.
    receipt = prefix / "installed.txt"
    wanted = " ".join(packages)
    with (root / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text() != wanted:
            _create(prefix, packages)
            receipt.write_text(wanted)
    return prefix


def _create(prefix: Path, packages: tuple[str, ...]) -> None:
    wanted = " ".join(packages)
    installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
    if installer is None:
        raise NotInstalled(f"put micromamba, mamba or conda on PATH, to install {wanted} from conda-forge")
    shutil.rmtree(prefix, ignore_errors=True)
    result = subprocess.run(
        [
            installer,
            "create",
            "-y",
            "-q",
            "-p",
            prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            *packages,
        ],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode != 0:
        raise NotInstalled(
            f"{installer} couldn't install {wanted} from conda-forge:\n{result.stdout[-2000:]}"
        )
