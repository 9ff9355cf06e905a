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
        ["-c", "import jobtide.controller.run"],
    ):
        result = subprocess.run([sys.executable, "-S", *arguments], cwd=site, env=env, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")


def test_a_project_may_have_packages_named_like_our_folders(tmp_path):
    site = unpack_wheel(ROOT, tmp_path)
    assert {each.name for each in site.iterdir() if each.suffix != ".dist-info"} == {"jobtide"}

    project = tmp_path / "project"
    for name in ("pipeline", "connectors", "strategies"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").touch()
    program = (
        "import pipeline; from jobtide import Scenario; print(len(Scenario().publish(2)[0].data['jobs']))"
    )
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    result = subprocess.run([sys.executable, "-S", "-c", program], cwd=project, env=env, capture_output=True)
    assert (result.stdout, result.stderr) == (b"2\n", b"")
