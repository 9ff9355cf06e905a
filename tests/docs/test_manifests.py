"""Every manifest of the manual and the examples passes `jobtide validate`, and the API server."""

import pytest
import yaml

from jobtide.pipeline.specs.crd import schema_of
from jobtide.pipeline.specs.scale_down_policy import POLICY_SPEC
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from tests.commands import ROOT, jobtide
from tests.connectors.kubernetes.crds import install_crds
from tests.docs.pages import PAGES, yaml_blocks

# cluster-dump.yaml is what `plan` reads, and is not for applying.
APPLIED = [
    *(path for path in sorted(ROOT.glob("examples/*.yaml")) if path.name != "cluster-dump.yaml"),
    ROOT / "deploy/compose/workload.yaml",
]


def whole(fragment):
    """A part of a spec, set into an example that has the rest. None for YAML of any other kind."""
    if isinstance(fragment, list):
        fragment = {"triggers": fragment} if "type" in fragment[0] else {}
    if "kind" in fragment:
        return fragment
    if not fragment.keys() & {"metadata", "spec"}:
        fragment = {"spec": fragment}
    for file, model in (("rabbitmq.yaml", ScaledJobSpec), ("scale-down.yaml", POLICY_SPEC)):
        if "spec" not in fragment or fragment["spec"].keys() & schema_of(model)["properties"].keys():
            *_, example = yaml.safe_load_all((ROOT / "examples" / file).read_text())
            return example | {part: example[part] | fragment[part] for part in fragment}
    return None


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """Each YAML block as a file, named after its page and line."""
    folder = tmp_path_factory.mktemp("blocks")
    for page in PAGES:
        for line, text in yaml_blocks(page).items():
            is_values = text.startswith("# values.yaml")  # The chart's tests render those.
            if not is_values and (objects := list(filter(None, map(whole, yaml.safe_load_all(text))))):
                (folder / f"{page.stem}-{line}.yaml").write_text(yaml.safe_dump_all(objects))
    return sorted(folder.iterdir())


def test_jobtide_validates_them(blocks):
    files = [*blocks, *APPLIED, ROOT / "examples/cluster-dump.yaml"]
    result = jobtide("validate", *files)
    # A fragment may name a Secret that it doesn't show.
    findings = [
        line
        for line in result.stderr.splitlines()
        if not (line.startswith(str(blocks[0].parent)) and "isn't in the file" in line)
    ]
    assert (result.returncode, findings, len(result.stdout.splitlines())) == (0, [], len(files))


def test_the_api_server_accepts_them(blocks, cluster):
    install_crds(cluster)
    files = [f"--filename={file}" for file in (*blocks, *APPLIED)]
    printed = cluster.kubectl("create", "--dry-run=server", "--validate=strict", *files)
    assert printed.count("created (server dry run)") >= len(files)


def test_getting_started_shows_the_manifest_that_it_applies():
    (shown,) = yaml_blocks(ROOT / "docs/getting-started.md").values()
    assert yaml.safe_load(shown) == yaml.safe_load((ROOT / "examples/hello.yaml").read_text())
