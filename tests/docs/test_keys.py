import re

import pytest

from jobtide.connectors.trigger_types import TRIGGER_TYPES
from tests.commands import ROOT

# These have the keys that several types share.
SHARED = ("triggers", "clouds")
PAGES = {
    "aws": ("other-queues",),
    "azure": ("other-queues",),
    "cron": (),
    "event": ("events",),
    "external": ("numbers",),
    "kafka": ("kafka", "other-queues"),  # MSK has the keys of SQS
    "metrics": ("numbers",),
    "nats": ("other-queues",),
    "postgresql": ("numbers",),
    "prometheus": ("numbers", "rabbitmq"),  # for OAuth
    "rabbitmq": ("rabbitmq",),
    "redis": ("redis",),
}


@pytest.mark.parametrize(("name", "declared"), TRIGGER_TYPES.built_in.items(), ids=TRIGGER_TYPES.built_in)
def test_the_manual_names_every_key_of_a_trigger_type(name, declared):
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in (*SHARED, *PAGES[name.split("-")[0]]))
    named = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+([^`]+)`+", text))))
    keys = {each.alias for each in declared.model_fields.values()} | declared.PARAMETERS.keys()
    assert {name, *(key.removesuffix("FromEnv") for key in keys)} - named == set()
