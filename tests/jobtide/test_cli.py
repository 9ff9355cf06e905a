import re
import shlex

import pytest
import yaml

from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.specs.crd import crds
from tests.commands import jobtide


def test_the_demo_shows_decisions_a_simulated_table_and_how_to_replay(tmp_path):
    output = jobtide("demo", COLUMNS="80", TMPDIR=str(tmp_path)).stdout
    rows = {
        name: (int(jobs), float(p99))
        for name, jobs, p99 in re.findall(r"(exact|default|accurate) +0 +(\d+) .* ([\d.]+)\n", output)
    }
    cold_p95, warm_p95 = (
        float(re.search(rf"^{label} .* ([\d.]+) +[\d.]+$", output, re.MULTILINE)[1])
        for label in ("no warm Jobs", "targetWait 5s")
    )
    assert warm_p95 <= 5 < cold_p95 and "Jobs wanted: " in " ".join(output.split())
    announced = sum(map(int, re.findall(r"jobs\.create +(\d+)", output)))
    assert rows["exact"][0] == announced == int(re.search(r"Simulated: (\d+) messages", output)[1])
    assert rows["accurate"][0] > rows["exact"][0]
    assert rows["default"][1] > rows["accurate"][1] > rows["exact"][1]

    replayed = jobtide(*shlex.split(output.splitlines()[-1])[1:])
    assert (replayed.returncode, replayed.stdout.count("jobs.")) == (0, output.count("jobs."))


def test_crds_prints_yaml():
    assert list(yaml.safe_load_all(jobtide("crds").stdout)) == crds(TRIGGER_TYPES.built_in)


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["nonsense"], {}, "No such command"),
        (["run", "--http", "8080"], {}, "HOST:PORT"),
        (["run", "--http", "localhost:99999"], {}, "HOST:PORT"),
        (["run", "--namespace", "../x"], {}, "--namespace"),
        (["run", "--allow-host", "amqp://broker"], {}, "--allow-host"),
        (["run"], {"JOBTIDE_DRY_RUN": "perhaps"}, "JOBTIDE_DRY_RUN"),
        (["run", "--events", "amqp://user:hunter2@127.0.0.1"], {}, "must name an exchange"),
        (["run", "--events", "kafka://127.0.0.1:1/t?namespace=A"], {}, "--events"),
        (["run", "--decisions", "amqp://user:hunter2@127.0.0.1/?exchange=a&cafile=b"], {}, "'cafile'"),
        (["run"], {"JOBTIDE_DECISIONS": "http://user:hunter2@127.0.0.1"}, "kafka://"),
        (["run", "--record", "amqp://user:hunter2@127.0.0.1"], {}, "must be a file"),
        (["run", "--pod-watch=false"], {}, "needs --events"),
        (["relay", "--events", "kafka://127.0.0.1:1/t", "--queue", "amqp://127.0.0.1"], {}, "namespace="),
        (["tail"], {}, "JOBTIDE_DECISIONS"),
        (["run", "--dry-run=false"], {}, "no-such-kubeconfig"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(arguments, env, cause, tmp_path):
    result = jobtide(*arguments, KUBECONFIG=str(tmp_path / "no-such-kubeconfig"), **env)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr and "hunter2" not in result.stderr
