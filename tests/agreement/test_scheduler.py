"""`JOBTIDE_TEST_CLUSTERS=2000 pytest tests/agreement -s` tries more of them."""

import os
from collections import Counter

import pytest

from tests.agreement.comparison import compare

CLUSTERS = int(os.environ.get("JOBTIDE_TEST_CLUSTERS", "300"))
BATCH = 100


@pytest.mark.parametrize("first", range(0, CLUSTERS, BATCH))
async def test_plan_agrees_with_kube_scheduler(api, tmp_path, first):
    answers = await compare(api, range(first, first + BATCH), tmp_path)

    wrong = [
        f"seed {each.seed} is {'too timid' if each.scheduled else 'unsafe'}: {each}"
        for each in answers
        if each.planned["removable"] != each.scheduled
    ]
    assert not wrong, "\n".join(wrong)
    reasons = Counter(each.planned["reason"] for each in answers)
    print(reasons)
    assert reasons.keys() == {"Underused", "NoPlace"}
    assert min(reasons.values()) > BATCH / 5
