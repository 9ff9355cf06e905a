"""Helm, with none of the user's configuration and no cluster but the one that it is given."""

import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.servers.install import install

CHART = Path(__file__).parents[2] / "deploy/helm/jobtide"


class HelmError(Exception):
    pass


def helm_program():
    return install("helm", "kubernetes-helm=4.2.0") / "bin/helm"


def helm(*arguments, values=None, kubeconfig=None):
    with tempfile.TemporaryDirectory() as home:
        result = subprocess.run(
            [helm_program(), *arguments, *(["--values=-"] if values else [])],
            env={"HOME": home, "KUBECONFIG": str(kubeconfig or Path(home, "none"))},
            input=yaml.safe_dump(values),
            capture_output=True,
            text=True,
            timeout=120,
        )
    if result.returncode != 0:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


def render(*arguments, **values):
    """The objects of the release `jobtide`."""
    text = helm("template", "jobtide", CHART, "--namespace=jobtide", *arguments, values=values)
    return list(filter(None, yaml.safe_load_all(text)))
