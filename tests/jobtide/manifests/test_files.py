"""Files as people save them, and files meant to do harm."""

import json
import random
import resource
import subprocess
import sys

import pytest
import yaml

from jobtide.errors import InputError
from jobtide.tools.manifests.documents import load_objects
from tests.jobtide.manifests.samples import KEDA, edit

AS_JSON = json.dumps(yaml.safe_load(KEDA), indent="\t")
OTHER = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: -1}\n"
SAVED = {
    "bom": KEDA.encode("utf-8-sig"),
    "utf-16-le": f"\ufeff{KEDA}".encode("utf-16-le"),
    "utf-16-be": f"\ufeff{KEDA}".encode("utf-16-be"),
    "crlf": KEDA.replace("\n", "\r\n"),
    "empty-documents": f"---\n---\n# nothing\n---\n{KEDA}...\n---\n",
    "tab-indented-json": AS_JSON,
    "json-from-powershell": AS_JSON.replace("\n", "\r\n").encode("utf-16"),
    "unquoted-number": edit(KEDA, '"2"', "2"),
    "list": json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(KEDA)]}),
    "tagged-merge-key": edit(KEDA, "mode: QueueLength", "!!merge <<: {mode: QueueLength, value: 9}"),
    "merge-key": edit(KEDA, "mode: QueueLength", "<<: {mode: QueueLength, value: 9}"),
}
DEEP_BY_ALIASES = "a0: &a0 x\n" + "".join(
    f"a{n}: &a{n} {'[' * 150}*a{n - 1}{']' * 150}\n" for n in range(1, 20)
)
HOSTILE = {
    "noise": random.Random(1).randbytes(2**20),
    "words": "lorem ipsum dolor\n",
    "not-kubernetes": "lorem: ipsum\n",
    "empty": "",
    "deep": "[" * 1_000_000,
    "deep-blocks": "- " * 1_000_000,
    "deep-by-aliases": KEDA + DEEP_BY_ALIASES,
    "alias-bomb": KEDA
    + "a0: &a0 x\n"
    + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30)),
    "text-bomb": f"{KEDA}a: &a {'x' * 2**20}\nb: [{'*a, ' * 10_000}]\n",
    "alias-loop": KEDA + "a: &a [*a]\n",
    "tag": edit(KEDA, '"sacks"', "!hunter2"),
    "template": edit(KEDA, '"sacks"', "{{ .Values.queue }}"),
    "zero": edit(KEDA, '"2"', "0"),
    "negative": edit(KEDA, "Count: 8", "Count: -8"),
    "huge-number": edit(KEDA, "Count: 8", f"Count: {'9' * 100_000}"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_like_a_clean_one(cli, name):
    assert cli("validate", SAVED[name]) == cli("validate", KEDA)
    assert yaml.safe_load(cli("migrate", SAVED[name]).out) == yaml.safe_load(cli("migrate", KEDA).out)


def test_other_kinds_are_skipped(cli):
    result = cli("validate", f"{OTHER}---\n{KEDA}---\n{OTHER}", OTHER)
    assert (result.code, result.err) == (0, "")
    assert result.out.splitlines() == [
        "1.yaml: valid: 1 ScaledJob; 2 of other kinds skipped",
        "2.yaml: nothing to check; 1 of other kinds skipped",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_are_those_of_the_file(cli, encoding):
    text = f"# caf\u00e9\n---\n{edit(AS_JSON, ': 8', ': 0')}".replace("\n", "\r\n")
    assert cli("validate", text.encode(encoding)).err.startswith("1.yaml:10: error: spec.maxReplicaCount: ")


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_is_refused_in_one_line(cli, name):
    result = cli("migrate", HOSTILE[name])
    if name in ("zero", "negative", "huge-number"):  # These can be read, and so pass through.
        (line,) = result.lines("error")
        assert result.code == 1 and "jobtide.dev" not in result.out
    else:
        (line,) = result.err.splitlines()
        assert (result.code, result.out) == (2, "")
    assert "1.yaml" in line
    assert "hunter2" not in line


def test_all_of_them_together_fit_in_the_limits_for_one(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    for name, data in HOSTILE.items():
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    command = [sys.executable, "-m", "jobtide", "validate", "-", *HOSTILE]
    result = subprocess.run(
        command, input=KEDA, cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stdout) == (2, "<stdin>: valid: 1 ScaledJob\n")
    assert len(result.stderr.splitlines()) == len(HOSTILE) - 1  # beside others, an empty file does no harm


def test_dates_and_times_of_day_are_text(tmp_path):
    (tmp_path / "file").write_text("{day: 2030-01-02, at: 22:00, 80: n, sign: =}")
    assert load_objects(str(tmp_path / "file")) == [
        {"day": "2030-01-02", "at": "22:00", "80": False, "sign": "="}
    ]


def test_json_may_escape_a_character_in_two_halves(tmp_path):
    value = {"grain": "\U0001f33e", "no-escape": r"\ud83c\udf3e"}
    (tmp_path / "file").write_text(json.dumps(value))
    assert load_objects(str(tmp_path / "file")) == [value]


def test_anchors_merges_and_tags_are_read_as_kubectl_does(tmp_path):
    text = "a: &a {x: 1, y: 1}\nb: &a {y: 2, z: 2}\nc: {x: 3, <<: [*a, {x: 4, y: 4, w: 4}], '<<': !!str 5}\n"
    (tmp_path / "file").write_text(text)
    assert load_objects(str(tmp_path / "file"))[0]["c"] == {"x": 3, "y": 2, "z": 2, "w": 4, "<<": "5"}


@pytest.mark.parametrize(
    ("make", "most", "words"),
    [
        (lambda n: f"a: [{'x,' * (n - 3)}]", 300_000, "more than 300,000 values"),
        (lambda n: f"a: &a x\nb: [{'*a,' * n}]", 100_000, "stand for more than 100,000"),
        (lambda n: f"a: {'[' * (n - 1)}{']' * (n - 1)}", 200, "more than 200 deep"),
        (lambda n: f"a: &a [[x]]\nb: {'[' * (n - 3)}*a{']' * (n - 3)}", 200, "more than 200 deep"),
    ],
)
def test_a_file_may_reach_each_limit_but_not_pass_it(tmp_path, make, most, words):
    (file := tmp_path / "file").write_text(make(most))
    assert load_objects(str(file))
    file.write_text(make(most + 1))
    with pytest.raises(InputError, match=words):
        load_objects(str(file))
