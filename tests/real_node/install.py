"""What a real node needs, unpacked into the servers' cache. Nothing is installed on the machine."""

import shutil
import sys
import tomllib
from pathlib import Path

from tests.servers.install import NotInstalled, install, install_once, run_installer

ROOT = Path(__file__).parents[2]
DEBIAN_PACKAGES = (
    "buildah",
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "debootstrap",
    "golang-github-containers-common",
    "libdevmapper1.02.1",
    "libgpgme11",
    "libseccomp2",
    "libsubid4",
    "runc",
)
BASE_PACKAGES = "python3,python3-pip,python3-venv,python-is-python3"


def kubelet() -> Path:
    return install("kubelet", "kubernetes-node=1.34.3") / "bin/kubelet"


def programs() -> Path:
    """The root of Debian's packages, as if they were installed there."""
    return install_once("node-programs", " ".join(DEBIAN_PACKAGES), _unpack)


def base_root() -> Path:
    """Debian with Python, in place of the Dockerfiles' base image, which only a registry has."""
    return install_once("node-base", BASE_PACKAGES, _bootstrap)


def wheels() -> Path:
    """All that the Dockerfiles install, since a build has no route out."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"].get("optional-dependencies", {}).values()
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    wanted += [each for extra in extras for each in extra if not each.startswith("jobtide")]
    pins = ROOT / "requirements-dev.txt"

    def download(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
        run_installer(
            [*pip, "--python-version=3.11", f"--constraint={pins}", f"--dest={folder}", *wanted],
            "pip couldn't download the images' wheels",
        )

    return install_once("node-wheels", "\n".join([*wanted, pins.read_text()]), download)


def _unpack(folder: Path) -> None:
    if shutil.which("apt-get") is None:
        raise NotInstalled("real pods need Debian 12, whose containerd and buildah they use")
    folder.mkdir()
    run_installer(
        ["env", f"--chdir={folder}", "apt-get", "download", *DEBIAN_PACKAGES],
        "apt-get couldn't download the node's programs; try apt-get update",
    )
    for package in folder.glob("*.deb"):
        run_installer(["dpkg", "--extract", package, folder], f"dpkg couldn't unpack {package.name}")
        package.unlink()


def _bootstrap(folder: Path) -> None:
    # What debootstrap mounts while it works ends with these namespaces.
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    debootstrap = [
        "env",
        f"DEBOOTSTRAP_DIR={programs()}/usr/share/debootstrap",
        programs() / "usr/sbin/debootstrap",
    ]
    run_installer(
        [*apart, *debootstrap, "--variant=minbase", f"--include={BASE_PACKAGES}", "bookworm", folder],
        "debootstrap couldn't make the base image",
    )
    for unwanted in ("dev", "var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(folder / unwanted)
    (folder / "usr/lib/python3.11/EXTERNALLY-MANAGED").unlink()
