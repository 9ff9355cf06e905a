import pytest

from jobtide.pipeline.records.nodes.selectors import parse_selector, selects

LABELS = {"team": "video", "example.com/tier": "a-1", "blank": ""}


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("", True),
        ("team=video", True),
        (" team == video , blank", True),
        ("team=audio", False),
        ("team!=video", False),
        ("zone!=a", True),
        ("blank=", True),
        ("team=", False),
        ("team in (audio, video),example.com/tier notin(b)", True),
        ("team notin (audio,video)", False),
        ("!zone", True),
        ("! team", False),
        ("zone", False),
    ],
)
def test_it_selects_as_kubectl_does(text, selected):
    assert selects(parse_selector(text), LABELS) is selected


@pytest.mark.parametrize(
    "text",
    ["a=b,", ",", "=b", "a=b=c", "a b", "a in (b", "a in b", "a in (b c)", "!a=b", "a>1", "é=1", "a=(b)"],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="must be KEY=VALUE"):
        parse_selector(text)
