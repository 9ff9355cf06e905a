"""What can be checked of the Compose file and the image without a Docker engine."""

import subprocess
import tomllib
from pathlib import Path

import orjson

from jobtide.cli.run import run
from tests.commands import ROOT
from tests.servers.install import install


def test_compose_accepts_the_file_and_all_that_it_names_exists(tmp_path):
    program = install("compose", "docker-compose=5.5.1") / "bin/docker-compose"
    result = subprocess.run(
        [program, "config", "--format=json"], cwd=ROOT, env={"HOME": str(tmp_path)}, capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, b"")
    services = orjson.loads(result.stdout)["services"]
    assert services.keys() >= {"rabbitmq", "kafka", "k3s", "jobtide"}
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}

    builds = [each["build"] for each in services.values() if "build" in each]
    applied = [word for word in services["setup"]["entrypoint"][-1].split() if word.startswith("/deploy/")]
    files = [Path(each["context"], each["dockerfile"]) for each in builds] + [
        ROOT / each[1:] for each in applied
    ]
    assert [file.is_file() for file in files] == [True] * 4

    flags = run.make_context("run", services["jobtide"]["command"][1:]).params
    assert [flags["http"][1], flags["dashboard"][1]] == [
        each["target"] for each in services["jobtide"]["ports"]
    ]


def test_the_build_context_has_all_that_the_wheel_is_made_from():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    packages = [
        "jobtide",
        *(each.resolve().name for each in (ROOT / "jobtide").iterdir() if each.is_symlink()),
    ]
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert let_in >= {*packages, project["readme"], *project["license-files"]}
