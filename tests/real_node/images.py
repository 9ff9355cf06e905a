"""Builds images with buildah, and hands them to containerd."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from tests.real_node import install

BUSYBOX, PAUSE = "busybox:1", "localhost/pause:1"
BASE = "docker.io/library/python:3.11-slim"
PIP_CONFIG = "[global]\nno-index = true\nfind-links = /wheels\n"


class Images:
    def __init__(self, folder: Path, run: Callable[..., str]) -> None:
        self._folder, self._run = folder, run
        self._policy = folder / "policy.json"
        # Every image is one that was built here, so none is signed.
        self._policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))

    def load_busybox(self) -> None:
        root = self._folder / "busybox"
        (root / "bin").mkdir(parents=True)
        busybox = install.programs() / "bin/busybox"
        self._run("cp", busybox, root / "bin")
        for applet in set(self._run(busybox, "--list").split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")
        for name in (f"docker.io/library/{BUSYBOX}", PAUSE):
            self._assemble(name, {root: "/"}, "--cmd=sleep inf")
            self._load(name)

    def build(self, name: str, dockerfile: Path, context: Path, **arguments: str) -> None:
        """The Dockerfile is built unchanged, on a base that stands in for the one that it names."""
        _ = self._base
        name = f"docker.io/library/{name}"
        options = ("--isolation=chroot", "--pull-never", f"--signature-policy={self._policy}")
        options += tuple(f"--build-arg={key}={value}" for key, value in arguments.items())
        self._buildah("bud", *options, f"--file={dockerfile}", f"--tag={name}", context)
        self._load(name)

    @cached_property
    def _base(self) -> None:
        (pip_config := self._folder / "pip.conf").write_text(PIP_CONFIG)
        self._assemble(
            BASE, {install.base_root(): "/", install.wheels(): "/wheels", pip_config: "/etc/pip.conf"}
        )

    def _assemble(self, name: str, files: dict[Path, str], *settings: str) -> None:
        policy = f"--signature-policy={self._policy}"
        container = self._buildah("from", policy, "scratch")
        for source, target in files.items():
            self._buildah("copy", container, source, target)
        self._buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", *settings, container)
        self._buildah("commit", policy, "--rm", container, name)

    def _load(self, name: str) -> None:
        archive = self._folder / "image.tar"
        self._buildah("push", f"--signature-policy={self._policy}", name, f"docker-archive:{archive}:{name}")
        self._run("ctr", "--namespace=k8s.io", "images", "import", archive)
        archive.unlink()

    def _buildah(self, *arguments: str | Path) -> str:
        storage = (f"--root={self._folder}/images", f"--runroot={self._folder}/run", "--storage-driver=vfs")
        return self._run("buildah", *storage, *arguments)
