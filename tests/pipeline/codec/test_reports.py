import orjson
import pytest

from jobtide.pipeline.codec.reports import EVENT_BYTES_MAX, JunkError, decode_report, encode_report
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported
from tests.schemas import check_event

NOW = 1_800_000_000.5
DEPTH = {"namespace": "ns", "queue": "work", "ready": 4}
POD = {"namespace": "ns", "name": "pod", "uid": "u", "job": "job", "phase": "Running"}


def body(type="queue.depth", data=DEPTH, **attributes):
    return orjson.dumps({"type": f"dev.jobtide.{type}", "data": data, **attributes})


@pytest.mark.parametrize(
    "report",
    [
        DepthReported(NOW, NOW - 0.25, "ns", "a queue/é", 4),
        DepthReported(NOW, NOW, "ns", "work", 0, 2, 3),
        PodReported(NOW, NOW, "ns", "pod", "u", "job", "Failed", "node", ("Ready",), True, 2),
        ClaimReported(NOW, NOW, "ns", "uid"),
    ],
)
def test_a_report_survives_the_wire_and_fits_its_schema(report):
    encoded = encode_report(report, "1", "/test")
    check_event(encoded)
    assert decode_report(encoded, NOW) == (report, True)


@pytest.mark.parametrize(
    ("time", "as_of"),
    [
        (None, NOW),
        ("2027-01-15T08:00:00Z", NOW - 0.5),
        ("2027-01-15T09:00:00.250000999+01:00", NOW - 0.25),
        ("2027-01-15T08:00:00", NOW - 0.5),
        ("9999-12-31T23:59:59Z", NOW),
        ("0001-01-01T00:00:00Z", 0.0),
    ],
)
def test_time(time, as_of):
    assert decode_report(body(time=time), NOW)[0].as_of == as_of


def test_what_producers_add_or_quote_is_harmless():
    relaxed = (
        b"\xef\xbb\xbf"
        + body(data=DEPTH | {"ready": "4", "unacked": None, "more": 1}, traceparent="x")
        + b"\r\n"
    )
    assert decode_report(relaxed, NOW) == (DepthReported(NOW, NOW, "ns", "work", 4), False)


@pytest.mark.parametrize(
    "conditions",
    [
        ["Ready"],
        [{"type": "Ready", "status": "True", "reason": "x"}, {"type": "Other", "status": "False"}],
        {"Ready": True, "Other": "Unknown"},
    ],
)
def test_conditions_in_each_form(conditions):
    assert decode_report(body("pod.changed", POD | {"conditions": conditions}), NOW)[0].conditions == (
        "Ready",
    )


@pytest.mark.parametrize(
    ("junk", "reason"),
    [
        (b"", "syntax"),
        (b"\xff", "syntax"),
        (b"[]", "syntax"),
        (b"[" * 60_000, "nesting"),
        (b" " * EVENT_BYTES_MAX + body(), "size"),
        (b'{"password": "hunter2"}', "type"),
        (body("hunter2"), "type"),
        (body("jobs.create"), "type"),
        (body("engine.scaled-job-deleted", {"time": 1, "uid": "u"}), "type"),
        (body(data="hunter2"), "invalid"),
        (body(time="hunter2"), "invalid"),
        (body(specversion="0.3"), "invalid"),
        *(
            (body(data=DEPTH | {"ready": ready}), "invalid")
            for ready in (-1, 1.5, True, None, 2**63, "hunter2")
        ),
        (body(data=DEPTH | {"namespace": "ns/other"}), "invalid"),
        (body("pod.changed", POD | {"phase": "Gone"}), "invalid"),
    ],
    ids=lambda value: repr(value)[-50:],
)
def test_junk_is_named_but_not_quoted(junk, reason):
    with pytest.raises(JunkError) as raised:
        decode_report(junk, NOW)
    assert raised.value.reason == reason and "hunter2" not in str(raised.value)
