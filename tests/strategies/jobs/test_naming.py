import re

import pytest

from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.strategies.jobs.naming import job_number, name_prefix


@pytest.mark.parametrize("name", ["a", "a.b", "x" * 253, "x" * 39 + "-y", "x" * 39 + ".y"])
def test_any_name_and_number_make_a_valid_job_name(name):
    prefix = name_prefix(ScaledJobRecord("default", name, "uid"))
    job = f"{prefix}{10**15 - 1}"
    assert re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])", job)
    assert job_number(prefix, job) == 10**15 - 1


def test_a_namesake_has_names_of_its_own():
    first, second = (name_prefix(ScaledJobRecord("default", "worker", uid)) for uid in ("one", "two"))
    assert job_number(first, f"{second}7") is None
    assert job_number(first, f"{first}x7") is None
