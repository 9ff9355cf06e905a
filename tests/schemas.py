"""Checking an event against the CloudEvents SDK and the published schemas."""

import json

import jsonschema
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from tests.commands import ROOT


def check_envelope(body):
    event = JSONFormat().read(CloudEvent, body)
    parsed = json.loads(body)
    # The SDK makes up an id and a time for an event that has none.
    assert (event.get_id(), event.get_specversion(), event.get_data()) == (
        parsed["id"],
        "1.0",
        parsed["data"],
    )
    return parsed


def check_event(body):
    parsed = check_envelope(body)
    schema = ROOT / "schemas" / f"{parsed['type'].removeprefix('dev.jobtide.')}.json"
    jsonschema.validate(parsed, json.loads(schema.read_text()))
    return parsed
