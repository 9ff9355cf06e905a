import json
import subprocess
import sys

from tests.commands import ROOT


def test_the_site_builds_with_no_broken_link_and_can_be_searched(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr
    entries = json.loads((tmp_path / "search/search_index.json").read_text())["docs"]
    assert any(
        "ImagePullBackOff" in each["text"] and each["location"].startswith("troubleshooting")
        for each in entries
    )
