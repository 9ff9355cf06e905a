import subprocess
import sys

import pytest

from tests.commands import ROOT


@pytest.mark.parametrize(("script", "count"), [("write-manifests", 4), ("write-reference", 1)])
def test_generated_files_are_current(script, count, tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / script, tmp_path], check=True)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) == count
    for path in written:
        assert (ROOT / path.relative_to(tmp_path)).read_text() == path.read_text(), f"run scripts/{script}"
