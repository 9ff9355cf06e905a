import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_works_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)

    # Without the site module, an editable install of the checkout is not on the path.
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    for arguments in (["-m", "jobtide", "demo"], ["-c", "import jobtide.runtime.controller"]):
        result = subprocess.run([sys.executable, "-S", *arguments], cwd=site, env=env, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")
