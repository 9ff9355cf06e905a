from datetime import datetime

import pytest
from pydantic import ValidationError

from jobtide.connectors.cron.settings import CronSettings
from jobtide.pipeline.specs.faults import describe

OFFICE = {
    "timezone": "Europe/Paris",
    "start": "30 8 * * MON-FRI",
    "end": "0 17 * * *",
    "desiredReplicas": "3",
}


def at(text):
    return datetime.fromisoformat(f"2026-{text}Z").timestamp()


@pytest.mark.parametrize(
    ("keys", "now", "is_open", "until"),
    [
        ({}, "01-05T07:29:59.9", False, "01-05T07:30"),
        ({}, "01-05T07:30", True, "01-05T16:00"),
        ({}, "01-05T16:00", False, "01-06T07:30"),
        ({}, "07-06T06:30", True, "07-06T15:00"),
        ({"start": "0 22 ? * ?", "end": "0 6 * * *"}, "03-29T00:00", True, "03-29T04:00"),
        # The clocks have just gone back, and the first 02:45 has passed.
        ({"start": "45 2 * * *", "end": "0 6 * * *"}, "10-25T01:10", True, "10-25T05:00"),
        ({"start": "0 22 * * *", "end": "45 2 * * *"}, "10-25T01:10", False, "10-25T21:00"),
        # The next end comes before the next start, which is all that KEDA asks.
        ({}, "01-10T03:00", True, "01-10T16:00"),
        # Either day field will do, since both restrict: the 3rd is a Saturday.
        ({"start": "0 1 */2 * MON", "end": "0 2 3 * *"}, "01-02T12:00", False, "01-03T00:00"),
    ],
)
def test_the_window(keys, now, is_open, until):
    assert CronSettings.model_validate(OFFICE | keys).window(at(now)) == (is_open, at(until))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"timezone": "Mars/Olympus"}, "timezone: must be an IANA"),
        ({"timezone": "../zone"}, "timezone: must be an IANA"),
        ({"timezone": "Europe"}, "timezone: must be an IANA"),
        ({"start": "0 30 8 * * *"}, "start: must be a cron expression"),
        ({"start": "@daily"}, "start: must be a cron expression"),
        ({"end": "0 0 30 2 *"}, "end: must be a cron expression"),
        ({"end": OFFICE["start"]}, "must differ"),
        ({"desiredReplicas": "0"}, "desiredReplicas: "),
    ],
)
def test_bad_keys_are_named(keys, cause):
    with pytest.raises(ValidationError) as refusal:
        CronSettings.model_validate(OFFICE | keys)
    assert cause in describe(refusal.value, "metadata")
