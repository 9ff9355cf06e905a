"""`jobtide plan` on dumps, as people save them."""

import subprocess
import sys
from pathlib import Path

import orjson
import pytest
import yaml

from jobtide.cli import main
from jobtide.tools.simulator.objects import node, pod, policy

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXT = (EXAMPLES / "cluster-dump.yaml").read_text()
ITEMS = yaml.safe_load(TEXT)["items"]
REASONS = {
    "batch": "WaitingForJob",
    "busy": "Utilized",
    "cache": "LocalStorage",
    "db": "DisruptionBudget",
    "gpu": "Booked",
    "idle": "Empty",
    "web": "Underused",
}


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
    def run(*contents, arguments=("-o", "json")):
        files = []
        for number, content in enumerate(contents):
            (tmp_path / f"dump{number}").write_bytes(
                content if isinstance(content, bytes) else orjson.dumps(content)
            )
            files += ["-f", f"dump{number}"]
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["jobtide", "plan", *files, *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return run


FORMS = {
    "yaml": [TEXT.encode()],
    "BOM and CRLF": [TEXT.replace("\n", "\r\n").encode("utf-8-sig")],
    "UTF-16": [TEXT.encode("utf-16")],
    "documents, some empty": [f"---\n# none\n---\n{yaml.safe_dump_all(ITEMS)}---\n".encode()],
    "json": [{"kind": "List", "items": ITEMS}],
    "json in UTF-16": [orjson.dumps({"kind": "List", "items": ITEMS}).decode().encode("utf-16")],
    "json appended": [
        b"\n".join(orjson.dumps({"kind": "List", "items": part}) for part in (ITEMS[:5], ITEMS[5:]))
    ],
    "policy apart": [{"kind": "List", "items": ITEMS[1:]}, ITEMS[0]],
    "given twice": [TEXT.encode()] * 2,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_the_example_gives_the_same(plan, form):
    code, output, errors = plan(*FORMS[form])
    nodes = orjson.loads(output)["nodes"]
    assert (code, errors, {each["name"]: each["reason"] for each in nodes}) == (0, "", REASONS)
    assert [
        (each["name"], [move["pod"] for move in each["moves"]]) for each in nodes if each["removable"]
    ] == [
        ("idle", []),
        ("web", ["shop/web-4fj9d"]),
    ]


def test_the_table_keeps_users_text_harmless(plan):
    code, output, _ = plan([policy(), node("n0"), pod("[red]\x1b[2J", "n0", owner="")], arguments=())
    assert (code, output.splitlines()[-1]) == (0, "0 of 1 nodes can go.")
    assert "pod default/[red] [2J has no controller" in output


def test_another_policy_can_be_tried(plan):
    _, output, _ = plan(
        TEXT.replace("  spec:\n    nodeSelector", "  spec:\n    minNodes: 9\n    nodeSelector").encode(),
        arguments=("--policy", str(EXAMPLES / "scale-down.yaml")),
    )
    assert output.splitlines()[-1] == "2 of 7 nodes can go."


def test_what_is_assumed_or_ignored_is_warned_of(plan):
    code, _, errors = plan(
        [policy(predicates=[{"name": "CheckServiceAffinity"}]), node("n0"), pod("web", "n0")]
    )
    assert code == 0
    assert "no ReplicaSet" in errors
    assert "CheckServiceAffinity" in errors


def ordered(**entry):
    return [node("n0"), policy(predicates=[{"name": "PodFitsResources", **entry}])]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ordered(order=-1), "spec.predicates[0].order"),
        (ordered(order=1.5), "spec.predicates[0].order"),
        (ordered(order="1"), "spec.predicates[0].order"),
        (ordered(order=True), "spec.predicates[0].order"),
        (ordered(name="PodFitsAnywhere"), "spec.predicates[0].name: 'PodFitsAnywhere' is unknown"),
        ([node("n0"), policy(nodeSelector={"pool": "a"})], "spec.nodeSelector.pool"),
        ([node("n0"), policy(unneededTime=10)], "spec.unneededTime: must be a duration"),
        ([node("n0", "4K")], "Node n0: status.allocatable.cpu: must be a quantity"),
        (
            [pod("web", annotations={"a": False})],
            "Pod web: metadata.annotations.a: must be text; put it in quotes",
        ),
        ([{"kind": "Pod"}], "metadata: is missing"),
        ([node("n0")], "no ScaleDownPolicy"),
        ([policy()], "no Node"),
        (b"", "no Node"),
        (b"NAME STATUS\nn0 Ready\n", "not a Kubernetes object"),
        (b"items: &a [*a]", "nested without end"),
        (b'{"items": [', "not valid JSON or YAML"),
        ((TEXT + TEXT).encode(), "put a line with ---"),
        (b"\x1f\x8b\x08\xff\xfe", "isn't UTF-8"),
    ],
)
def test_bad_input_gets_one_line(plan, content, words):
    code, output, errors = plan(content)
    assert (code, output, errors.count("\n")) == (2, "", 1)
    assert errors.startswith("jobtide: dump0: ")
    assert words in errors


def test_a_json_dump_is_planned_without_the_heavy_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "jobtide", "plan", "-f", "-"]
    ran = subprocess.run(command, input=orjson.dumps(ITEMS), capture_output=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.decode().splitlines()}
    assert "orjson" in imported
    assert not imported & {"aiohttp", "kubernetes_asyncio", "aio_pika", "aiokafka", "rich", "yaml"}
    assert not imported & {"asyncio", "pydantic", "jobtide.pipeline.events"}


def test_it_adds_up_what_would_be_and_has_been_given_back(plan):
    before = {"nodes": 3, "cpu": 11.5, "memoryBytes": 2**31, "gpus": 0}
    dump = [
        node("a", extra={"nvidia.com/gpu": "1"}),
        node("b", "1500m"),
        policy() | {"status": {"givenBack": before}},
    ]
    found = orjson.loads(plan({"kind": "List", "items": dump})[1])
    assert found["toGiveBack"] == {"nodes": 2, "cpu": 5.5, "memoryBytes": 2**37, "gpus": 1}
    assert found["givenBack"] == before
    assert plan({"kind": "List", "items": dump}, arguments=())[1].splitlines()[-2] == (
        "To give back: 2 nodes (5.5 CPU, 128 GiB, 1 GPU). "
        "Given back so far: 3 nodes (11.5 CPU, 2 GiB, 0 GPUs)."
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to this limit")
def test_a_dump_that_is_too_large_for_the_memory_limit_is_refused(tmp_path):
    dump = tmp_path / "dump.json"
    dump.write_text('{"items":[' + ",".join(['{"a":{"b":[1.5]}}'] * 700_000) + "]}")
    limited = f'ulimit -v 400000; exec "{sys.executable}" -m jobtide plan -f "{dump}"'
    result = subprocess.run(["sh", "-c", limited], capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "dump.json: too large for the memory that this process may use" in result.stderr
