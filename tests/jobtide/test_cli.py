import os
import re
import subprocess
import sys

import pytest
import yaml

from pipeline.specs.crd import crds


def jobtide(*arguments, **env):
    command = [sys.executable, "-m", "jobtide", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env, check=False)


def test_the_demo_shows_decisions_and_a_simulated_table():
    output = jobtide("demo", COLUMNS="80").stdout
    rows = {
        name: (int(messages), int(jobs), float(longest))
        for name, messages, jobs, longest in re.findall(
            r"(exact|default|accurate)(?:, 30 s poll)? +(\d+) +(\d+) +\d+ +[\d.]+ s +([\d.]+) s", output
        )
    }
    announced = sum(map(int, re.findall(r"jobs\.create +(\d+)", output)))
    assert rows["exact"][0] == rows["exact"][1] == announced
    assert rows["accurate"][1] > rows["exact"][1]
    assert rows["default"][2] > rows["accurate"][2] > rows["exact"][2]
    assert "Simulated" in output


def test_crds_prints_yaml():
    assert list(yaml.safe_load_all(jobtide("crds").stdout)) == crds()


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["nonsense"], {}, "No such command"),
        (["run", "--http", "8080"], {}, "HOST:PORT"),
        (["run", "--http", "localhost:99999"], {}, "HOST:PORT"),
        (["run", "--namespace", "../x"], {}, "--namespace"),
        (["run", "--allow-host", "amqp://broker"], {}, "--allow-host"),
        (["run"], {"JOBTIDE_DRY_RUN": "perhaps"}, "JOBTIDE_DRY_RUN"),
        (["run", "--dry-run=false"], {}, "no-such-kubeconfig"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(arguments, env, cause, tmp_path):
    result = jobtide(*arguments, KUBECONFIG=str(tmp_path / "no-such-kubeconfig"), **env)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
