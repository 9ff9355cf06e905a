"""The offline commands and `Scenario` as whole processes, on a small and a ten times larger input."""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from random import Random

import orjson
import yaml

from bench.clusters import evenly_filled, mixed
from bench.figures import Figure
from bench.stand import Stand
from jobtide.tools.simulator.world import scaled_job

_PARSE_JSON = "import gc, orjson, sys; gc.disable(); orjson.loads(open(sys.argv[1], 'rb').read())"
_PARSE_YAML = "import gc, sys, yaml; gc.disable(); list(yaml.load_all(open(sys.argv[1]), yaml.CSafeLoader))"
_STORY = """
import sys
from jobtide import Scenario
for _ in range(int(sys.argv[1])):
    story = Scenario()
    story.publish(3), story.take(1, 2, 3), story.succeed(1, 2, 3), story.wait(60)
    assert story.created == 3
"""
_JOBTIDE = ("-m", "jobtide")
_WORKER = ("--pull", "20s", "--boot", "15s", "--work", "90s", "--max", "5000")
_REPEATS = 2
_REPEATED_BELOW_S = 6.0  # above a small input's time when it has to write the bytecode first


def cpu_time(stand: Stand, *arguments: object) -> tuple[float, bytes]:
    """Python's with these arguments, and its output. A short run is repeated, and the better one counts."""
    # With bytecode, as an installed package has it.
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(stand.scratch / "bytecode")}
    command, env = [sys.executable, *map(str, arguments)], os.environ | ({} if stand.quick else cached)
    times_s = []
    while len(times_s) < stand.size(_REPEATS, quick=1) and min(times_s, default=0) < _REPEATED_BELOW_S:
        before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run = subprocess.run(command, env=env, capture_output=True, check=False)
        assert run.returncode == 0, run.stderr.decode()[-500:]
        times_s.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s)
    return min(times_s), run.stdout


def time_plan(stand: Stand, name: str, items: Iterable[dict]) -> Figure:
    with tempfile.NamedTemporaryFile(suffix=".json") as dump:
        Path(dump.name).write_bytes(orjson.dumps({"kind": "List", "items": list(items)}))
        floor_s = cpu_time(stand, "-c", _PARSE_JSON, dump.name)[0]
        spent_s, output = cpu_time(stand, *_JOBTIDE, "plan", "-f", dump.name, "-o", "json")
    freed = sum(each["removable"] for each in orjson.loads(output)["nodes"])
    return Figure(name, spent_s, "s", floor_s, "parsing alone", note=f"{freed} freed")


def time_even_plan(stand: Stand, nodes: int, *, anti_affinity: bool = False) -> Figure:
    items = evenly_filled(nodes, anti_affinity=anti_affinity, replicas=min(-(-nodes // 10), 100))
    return time_plan(stand, f"{nodes:,} nodes{', with anti-affinity' if anti_affinity else ''}", items)


def measure_plan(stand: Stand) -> Iterator[Figure]:
    for nodes in stand.size((5, 400), quick=(10,)):
        yield time_even_plan(stand, nodes)
    for nodes in stand.size((1000,), quick=()):
        yield time_plan(stand, f"{nodes:,} mixed nodes", mixed(nodes))


def measure_plan_growth(stand: Stand) -> Iterator[Figure]:
    for anti_affinity in (False, True):
        for nodes in stand.size((1000, 10_000), quick=(10,)):
            yield time_even_plan(stand, nodes, anti_affinity=anti_affinity)


def measure_manifests(stand: Stand) -> Iterator[Figure]:
    path = stand.scratch / "manifests.yaml"
    for count in stand.size((400, 4000), quick=(2,)):
        manifests = (
            {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledJob", **scaled_job(f"worker-{number}")}
            for number in range(count)
        )
        path.write_text(yaml.dump_all(manifests, Dumper=yaml.CSafeDumper))
        floor_s = cpu_time(stand, "-c", _PARSE_YAML, path)[0]
        for command in ("validate", "migrate"):
            spent_s = cpu_time(stand, *_JOBTIDE, command, path)[0]
            yield Figure(f"{command}, {count:,} ScaledJobs", spent_s, "s", floor_s, "parsing alone")


def measure_simulate(stand: Stand) -> Iterator[Figure]:
    path, random = stand.scratch / "trace.csv", Random(0)

    def simulate_s(times_s, *options: str) -> float:
        path.write_text("time\n" + "".join(f"{each:.3f}\n" for each in times_s))
        return cpu_time(stand, *_JOBTIDE, "simulate", "--trace", path, *_WORKER, *options)[0]

    floor = simulate_s([0, 1]), "two messages at once"
    for count in stand.size((500, 5000), quick=(5,)):
        times_s = list(accumulate(random.expovariate(3) for _ in range(count)))
        yield Figure(f"Five strategies, {count:,} messages", simulate_s(times_s), "s", *floor)
    yield Figure("Two messages 30 days apart", simulate_s([0, 30 * 86400]), "s", *floor)
    if not stand.quick and b"--target-wait" in cpu_time(stand, *_JOBTIDE, "simulate", "--help")[1]:
        spec = scaled_job() | {"apiVersion": "jobtide.dev/v1alpha1", "kind": "ScaledJob"}
        spent_s = []
        for aim in ({"targetWait": "5s"}, {}):
            (stand.scratch / "spec.json").write_bytes(orjson.dumps(spec | {"spec": spec["spec"] | aim}))
            spent_s.append(simulate_s(times_s, "-f", str(stand.scratch / "spec.json")))
        yield Figure(f"With a targetWait, {count:,} messages", spent_s[0], "s", spent_s[1], "without")


def measure_scenario(stand: Stand) -> Iterator[Figure]:
    floor_s = cpu_time(stand, "-c", _STORY, 1)[0]
    for count in stand.size((50, 500), quick=(2,)):
        yield Figure(f"{count} stories", cpu_time(stand, "-c", _STORY, count)[0], "s", floor_s, "one")


def measure_start(stand: Stand) -> Iterator[Figure]:
    floor = cpu_time(stand, "-c", "import click, orjson, pydantic.main, yaml")[0], "importing their libraries"
    for command in ("--help", "crds", "demo"):
        yield Figure(command, cpu_time(stand, *_JOBTIDE, command)[0], "s", *floor)
