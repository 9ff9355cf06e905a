"""Quantities, durations, sizes, addresses, ranges and selectors."""

import math
from decimal import Decimal, localcontext

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jobtide.cli.values import parse_address, parse_namespace, parse_seconds, parse_size
from jobtide.connectors.hosts import HostPattern
from jobtide.connectors.kubernetes.nodes.decode.values import label_selector, thousandths
from jobtide.pipeline.records.nodes.selectors import compares, selects
from jobtide.pipeline.specs.notation import format_ranges, parse_duration, parse_ranges
from jobtide.tools.simulator.assertions import Assertion
from tests.fuzz.tools import attempt, damaged, fuzz

UNITS_NS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
SUFFIXES = ["", *"numkMGTPE", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3", "E-2", "e+12"]

numbers = st.integers(0, 10**9).map(str) | st.decimals(0, 10**6, places=3).map(str)
quantities = st.tuples(numbers, st.sampled_from(SUFFIXES)).map("".join)
duration_parts = st.lists(st.tuples(numbers, st.sampled_from(list(UNITS_NS))), min_size=1, max_size=4)
hosts = st.sampled_from(["broker.invalid", "a-b_c.invalid"]) | st.ip_addresses().map(str)
ports = st.integers(1, 65535)


def parse_quantity(text):
    """A second reading of Kubernetes' grammar, by other means than ours."""
    if text.endswith("i"):
        return Decimal(text[:-2]) * 2 ** (10 * ("KMGTPE".index(text[-2]) + 1))
    powers = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
    return Decimal(text[:-1]).scaleb(powers[text[-1]]) if text[-1] in powers else Decimal(text)


def bracketed(host):
    return f"[{host}]" if ":" in host else host


@fuzz
@given(damaged(quantities))
@example("1\n")
@example("1e999999999999")
def test_a_quantity_is_refused_or_read_as_decimal_arithmetic_reads_it(text):
    amount = attempt(thousandths, text)
    if amount is None:
        return
    assert text == text.strip()
    if len(text) < 24 and 1 < amount < 10**40:
        with localcontext(prec=100):
            assert amount == math.ceil(parse_quantity(text) * 1000)


@fuzz
@given(quantities)
def test_every_quantity_is_read(text):
    assert thousandths(text) >= 0


@fuzz
@given(duration_parts)
def test_a_duration_is_the_sum_of_its_parts(parts):
    exact_ns = sum(Decimal(number) * UNITS_NS[unit] for number, unit in parts)
    assert parse_duration("".join(map("".join, parts))) == pytest.approx(float(exact_ns) / 1e9, rel=1e-12)


@fuzz
@given(damaged(duration_parts.map(lambda parts: "".join(map("".join, parts)))))
def test_a_duration_is_refused_or_finite(text):
    for parse in (parse_duration, parse_seconds):
        assert 0 <= (attempt(parse, text) or 0) < math.inf


@fuzz
@given(
    damaged(st.tuples(st.integers(1, 10**6).map(str), st.sampled_from(["", "k", "Mi", "GiB"])).map("".join))
)
def test_a_size_is_refused_or_the_quantity_that_it_looks_like(text):
    if size := attempt(parse_size, text):
        spelt = text.upper().replace(" ", "").removesuffix("B").replace("I", "i")
        assert size == parse_quantity(spelt if spelt.endswith("i") else spelt.replace("K", "k"))


@fuzz
@given(hosts, ports)
def test_an_address_comes_back_as_it_was_written(host, port):
    text = f"{bracketed(host)}:{port}"
    assert parse_address(text) == (host, port)
    assert HostPattern.parse(text) == HostPattern(host, port)


@fuzz
@given(damaged(st.tuples(hosts.map(bracketed), ports.map(str)).map(":".join)))
@example("user@broker.invalid:80")
@example("[::1]x:80")
@example("broker.invalid:x")
@example("broker.invalid:0")
def test_an_address_is_refused_or_has_lost_nothing(text):
    attempt(parse_address, text)
    if pattern := attempt(HostPattern.parse, text):
        written = text.rpartition(":")[0] if pattern.port else text.removesuffix(":")
        assert written.lower().rstrip(".") == bracketed(pattern.host.lower())
        assert pattern.port is None or 0 < pattern.port < 2**16
    else:
        with pytest.raises(ValueError, match="must be HOST"):
            HostPattern.parse(text)


@fuzz
@given(st.sets(st.integers(0, 40) | st.integers(0, 10**14)))
def test_ranges_come_back_as_they_were_written(numbers):
    ranges = parse_ranges(format_ranges(numbers))
    assert [number for low, high in ranges for number in range(low, high + 1)] == sorted(numbers)


@fuzz
@given(damaged(st.sets(st.integers(0, 40)).map(format_ranges)))
def test_ranges_are_refused_or_in_order(text):
    ranges = attempt(parse_ranges, text) or ()
    assert list(ranges) == sorted(ranges)
    assert all(0 <= low <= high for low, high in ranges)


@fuzz
@given(damaged(st.sampled_from(["waitSeconds.p99 <= 37s", "exact.spareJobs < 1%", "jobs==3", "media-1"])))
def test_assertions_and_namespaces_are_refused_or_usable(text):
    assertion = attempt(Assertion.parse, text)
    assert assertion is None or assertion.bound >= 0
    assert attempt(parse_namespace, text) is None or (text.isascii() and text.replace("-", "").isalnum())


keys, values = st.sampled_from("abc"), st.sampled_from(["", "x", "y"])
labels = st.dictionaries(keys, values)


@fuzz
@given(labels, st.lists(st.tuples(keys, st.booleans(), st.lists(values, max_size=2)), max_size=3), labels)
def test_a_selector_means_what_kubernetes_says(wanted, terms, given):
    operators = [["DoesNotExist", "Exists"], ["NotIn", "In"]]
    expressions = [
        {"key": key, "operator": operators[bool(among)][holds], "values": among}
        for key, holds, among in terms
    ]
    expected = wanted.items() <= given.items() and all(
        holds == (key in given and (not among or given[key] in among)) for key, holds, among in terms
    )
    assert (
        selects(label_selector({"matchLabels": wanted, "matchExpressions": expressions}), given) == expected
    )


@fuzz
@given(damaged(st.integers().map(str)), st.integers(-(2**63), 2**63 - 1))
@example(str(2**63 - 1), 0)
@example(str(2**63), 0)
def test_labels_compare_only_as_64_bit_integers(left, right):
    digits = left[1:] if left[:1] in "+-" else left
    if digits.isascii() and digits.isdecimal() and len(digits) < 20 and -(2**63) <= int(left) < 2**63:
        expected = [int(left) > right, int(left) < right]
    else:
        expected = [False, False]
    assert [compares(left, operator, str(right)) for operator in ("Gt", "Lt")] == expected
