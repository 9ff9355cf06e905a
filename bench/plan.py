"""`jobtide plan` as a whole process, beside a process that only parses the dump."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import orjson

from bench.clusters import evenly_filled
from bench.figures import Figure
from bench.stand import Stand

_PARSE = "import gc, orjson, sys; gc.disable(); orjson.loads(open(sys.argv[1], 'rb').read())"
_CLUSTERS = (("", False), (", with anti-affinity", True))


def _timed(*arguments: str, repeats: int) -> tuple[float, float, bytes]:
    """The least wall time and CPU time, and the output."""
    walls_s, cpus_s = [], []
    for _ in range(repeats):
        started, cpu_before_s = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        output = subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE).stdout
        walls_s.append(time.perf_counter() - started)
        cpus_s.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before_s)
    return min(walls_s), min(cpus_s), output


def _plan(nodes: int, anti_affinity: bool, repeats: int) -> tuple[float, float, float, int]:
    """Wall time, CPU time, the wall time of parsing alone, and the nodes freed."""
    with tempfile.TemporaryDirectory() as scratch:
        dump = Path(scratch, "dump.json")
        items = evenly_filled(nodes, anti_affinity=anti_affinity, replicas=min(nodes // 10, 100))
        dump.write_bytes(orjson.dumps({"kind": "List", "items": list(items)}))
        floor_s = _timed("-c", _PARSE, str(dump), repeats=repeats)[0]
        wall_s, cpu_s, output = _timed(
            "-m", "jobtide", "plan", "-f", str(dump), "-o", "json", repeats=repeats
        )
    return wall_s, cpu_s, floor_s, sum(each["removable"] for each in orjson.loads(output)["nodes"])


def measure(stand: Stand) -> Iterator[Figure]:
    nodes = stand.size(1000, quick=10)
    for label, anti_affinity in _CLUSTERS[: stand.size(2, quick=1)]:
        wall_s, _, floor_s, freed = _plan(nodes, anti_affinity, stand.size(2, quick=1))
        yield Figure(f"{nodes:,} nodes{label}", wall_s, "s", floor_s, "parsing alone", note=f"{freed} freed")


def measure_growth(stand: Stand) -> Iterator[Figure]:
    nodes = stand.size(1000, quick=10)
    for label, anti_affinity in _CLUSTERS:
        small_s, large_s = (_plan(each, anti_affinity, 2)[1] for each in (nodes, 10 * nodes))
        yield Figure(f"CPU time, {10 * nodes:,} nodes{label}", large_s, "s", small_s, f"{nodes:,} nodes")
