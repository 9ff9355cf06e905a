"""Installs the servers from conda-forge, Maven or npm, once per machine."""

import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

HOME = "~/.cache/jobtide/servers"
INSTALLERS = ("micromamba", "mamba", "conda")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


class NotInstalled(Exception):
    """A server is missing and couldn't be installed. The message says what to do."""


def install(name: str, *packages: str, home: str = HOME) -> Path:
    """Return the prefix that holds exactly these packages, installing them if need be."""
    return install_once(name, " ".join(packages), lambda prefix: _create(prefix, packages), home)


def install_jars(name: str, pom: Path) -> Path:
    """Return the folder that holds the jars that this POM depends on, fetching them if need be."""
    return install_once(name, pom.read_text(), lambda folder: _copy_jars(folder, pom))


def install_node_package(name: str, version: str) -> Path:
    """Return the package's folder, under the node_modules that has what it needs."""

    def fill(folder: Path) -> None:
        options = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder)
        command = ["env", _path_with(node()), "npm", "install", *options, f"{name}@{version}"]
        run_installer(command, f"npm couldn't install {name} {version}")

    return install_once(name, version, fill) / "node_modules" / name


def java() -> Path:
    return _program("java", 17, "openjdk=21")


def node() -> Path:
    return _program("node", 22, "nodejs=22", beside="npm")


@cache
def _program(name: str, version_min: int, package: str, beside: str = "") -> Path:
    """The machine's own if that will do, and else conda-forge's."""
    if (found := shutil.which(name)) and shutil.which(beside or name):
        said = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
        if (version := re.search(r"\d+", said)) and int(version[0]) >= version_min:
            return Path(found)
    return install(package.partition("=")[0], package) / "bin" / name


def _path_with(program: Path) -> str:
    return f"PATH={program.parent}{os.pathsep}{os.environ['PATH']}"


def install_debian(package: str) -> Path:
    """Return the folder that holds this package's files. It isn't installed, so no service starts."""

    def unpack(folder: Path) -> None:
        failure = f"put {package} on PATH, since apt-get couldn't fetch it"
        if shutil.which("apt-get") is None:
            raise NotInstalled(failure)
        folder.mkdir()
        # Lists of its own, so that it needs no root and takes no lock that another apt-get holds.
        script = """set -e; cd "$0"; mkdir -p lists/partial
            apt="apt-get -qq -o Dir::State::Lists=$0/lists -o Dir::Cache=$0"
            { apt-get -qq download "$1" || { $apt update && $apt download "$1"; }; } && dpkg-deb -x *.deb ."""
        run_installer(["sh", "-c", script, folder, package], failure)

    return install_once(package, package, unpack)


def install_once(name: str, wanted: str, fill: Callable[[Path], None], home: str = HOME) -> Path:
    root = Path(os.environ.get("JOBTIDE_TEST_SERVERS") or home).expanduser().resolve()
    root.mkdir(parents=True, exist_ok=True)
    prefix = root / name
    # Written last, so that an interrupted install, or one of other versions, is done again.
    receipt = prefix / "installed.txt"
    with (root / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text() != wanted:
            shutil.rmtree(prefix, ignore_errors=True)
            fill(prefix)
            receipt.write_text(wanted)
    return prefix


def _create(prefix: Path, packages: tuple[str, ...]) -> None:
    wanted = " ".join(packages)
    installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
    if installer is None:
        raise NotInstalled(f"put micromamba, mamba or conda on PATH, to install {wanted} from conda-forge")
    run_installer(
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
        f"{installer} couldn't install {wanted} from conda-forge",
    )


def _copy_jars(folder: Path, pom: Path) -> None:
    maven = shutil.which("mvn") or install("maven", "maven=3") / "bin" / "mvn"
    run_installer(
        ["env", _path_with(java()), maven, "-B", "-q", "-f", pom, COPY_JARS, f"-DoutputDirectory={folder}"],
        f"mvn couldn't fetch the jars of {pom.name}",
    )


def run_installer(command: list[str | Path], failure: str) -> None:
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode != 0:
        raise NotInstalled(f"{failure}:\n{result.stdout[-2000:]}")
