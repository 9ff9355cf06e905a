"""Broker URLs as values of options."""

from collections.abc import Iterable

from jobtide.cli.values import Parsed, listed, parse_namespace
from jobtide.connectors.topics import Topic, take_keys
from jobtide.controller.options import EventSource, open_topic


def parse_event_source(url: str) -> EventSource:
    url, taken = take_keys(url, ["namespace"])
    namespaces = [name for text in taken.get("namespace", ()) for name in listed(parse_namespace)(text)]
    return EventSource(open_topic(url), tuple(namespaces))


def distinct(topics: Iterable[Topic]) -> tuple[Topic, ...]:
    return tuple({topic.name: topic for topic in topics}.values())


TOPIC = Parsed("url", open_topic)
EVENT_SOURCE = Parsed("url", parse_event_source)
