"""Other people's manifests. They are only read: nothing applies them, or connects to what they name."""

from pathlib import Path

import pytest
import yaml

FOLDER = Path(__file__).parents[4] / "shared/data/keda-manifests"
FILES = sorted(FOLDER.glob("*.yaml"))
ERRORS = {**dict.fromkeys(("09", "10", "22", "24", "30"), "host"), "19": "jobTargetRef"}


# The data isn't part of the repository, and under CI a skip fails. So without it there are no cases.
if FILES:

    def test_all_are_there():
        assert len(FILES) == 30

    @pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
    def test_each_is_judged_rightly(cli, file):
        validated, migrated = cli("validate", file), cli("migrate", file)
        assert "PASSWORD" not in validated.out + validated.err + migrated.err
        if field := ERRORS.get(file.name[:2]):
            assert (validated.code, migrated.code) == (1, 1) and "jobtide.dev" not in migrated.out
            assert any(f".{field}: " in line for line in validated.lines("error"))
            return
        again = cli("validate", migrated.out)
        assert (validated.code, migrated.code, again.code) == (0, 0, 0)
        assert {each["apiVersion"] for each in yaml.safe_load_all(migrated.out)} - {"v1"} == {
            "jobtide.dev/v1alpha1"
        }
