import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_EXAMPLES = int(os.environ.get("JOBTIDE_TEST_EXAMPLES", "0"))

fuzz = settings(
    max_examples=_EXAMPLES or 40,
    derandomize=not _EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

# Command lines carry lone surrogates for bytes that aren't UTF-8.
_TRAPS = [
    *"\n\r\t\0 %[]@:/?#&=,.+-_*\\ßİ²٣\uff0f℀\udcff",
    "%00",
    "%0a",
    "%ff",
    "9" * 5000,
    "a" * 300,
    "e999",
]
scraps = st.one_of(st.sampled_from(_TRAPS), st.text(max_size=3))

json_values = st.recursive(
    st.sampled_from([None, True, 0, -1, 2**53 + 1, 2**63, 1e308, -1e308, 0.5, "", "x", "a\nb", "9" * 30])
    | st.sampled_from(["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged(draw, texts):
    """Nearly right, which gets further into a parser than noise does."""
    text = draw(texts)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(scraps) + text[at + draw(st.integers(0, 2)) :]
    return text


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def damage_json(data, document):
    """Replaces or removes one of its values, in place."""
    places = list(_places(document))
    parent, key = places[data.draw(st.integers(0, len(places) - 1))]
    if data.draw(st.integers(0, 4)):
        parent[key] = data.draw(json_values)
    else:
        del parent[key]


def attempt(parse, given, error=ValueError, *, secret=None):
    """What `parse` makes of it, or None after its own clear error, and no subclass from some library."""
    try:
        return parse(given)
    except error as refusal:
        message = str(refusal)
        assert type(refusal) is error
        assert message
        assert "\n" not in message
        assert "set_int_max_str_digits" not in message
        assert not secret or secret.lower() not in message.lower()
        return None
