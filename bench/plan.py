"""`jobtide plan` as a whole process, beside a process that only parses the dump: `python -m bench.plan`."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import orjson

from bench.clusters import evenly_filled

_PARSE = "import gc, orjson, sys; gc.disable(); orjson.loads(open(sys.argv[1], 'rb').read())"


def timed(repeats: int, *arguments: str) -> tuple[float, float, bytes]:
    """The least wall time and CPU time, and the output."""
    walls_s, cpus_s = [], []
    for _ in range(repeats):
        started, cpu_before_s = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        output = subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE).stdout
        walls_s.append(time.perf_counter() - started)
        cpus_s.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before_s)
    return min(walls_s), min(cpus_s), output


@click.command()
@click.option("--nodes", "sizes", multiple=True, default=[100, 1000, 10_000], help="Repeatable.")
@click.option("--repeats", default=2)
def main(sizes: list[int], repeats: int) -> None:
    print(
        f"{'':15}{'nodes':>7}{'freed':>7}{'wall':>9}{'CPU':>9}{'CPU / parsing':>15}{'CPU / size before':>19}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        dump = Path(scratch, "dump.json")
        for label in ("plain", "anti-affinity"):
            before_s = 0.0
            for nodes in sizes:
                items = list(
                    evenly_filled(nodes, anti_affinity=label != "plain", replicas=min(nodes // 10, 100))
                )
                dump.write_bytes(orjson.dumps({"kind": "List", "items": items}))
                del items
                floor_s = timed(repeats, "-c", _PARSE, str(dump))[1]
                wall_s, cpu_s, output = timed(repeats, "-m", "jobtide", "plan", "-f", str(dump), "-o", "json")
                freed = sum(each["removable"] for each in orjson.loads(output)["nodes"])
                growth = f"{cpu_s / before_s:.1f}" if before_s else ""
                print(
                    f"{label:15}{nodes:7}{freed:7}{wall_s:7.2f} s{cpu_s:7.2f} s"
                    f"{cpu_s / floor_s:15.1f}{growth:>19}"
                )
                before_s = cpu_s


if __name__ == "__main__":
    main()
