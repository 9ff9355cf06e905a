import pytest

from pipeline.records.nodes.selectors import compares


@pytest.mark.parametrize(("label", "greater"), [(2**63 - 1, True), (2**63, False)])
def test_a_label_is_compared_only_as_a_64_bit_integer(label, greater):
    assert compares(str(label), "Gt", "0") is greater
