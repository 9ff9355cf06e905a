import subprocess
import sys
import sysconfig

from tests.commands import ROOT, unpack_wheel


def test_the_wheel_works_outside_the_checkout(tmp_path):
    site = unpack_wheel(ROOT, tmp_path)
    trace = tmp_path / "trace.csv"
    trace.write_text("time\n1\n")

    # Without the site module, an editable install of the checkout is not on the path.
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}", "TMPDIR": str(tmp_path)}
    for arguments in (
        ["-m", "jobtide", "demo"],
        ["-m", "jobtide", "simulate", "--trace", trace, "--html", "page.html"],
        ["-c", "import jobtide.runtime.controller"],
    ):
        result = subprocess.run([sys.executable, "-S", *arguments], cwd=site, env=env, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")
