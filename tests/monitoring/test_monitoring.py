"""What needs no scrape. `tests/e2e/test_explain.py` holds the names against a real one."""

import re

import yaml

from tests.monitoring.names import ALERTS, MANUAL, ROOT, missing_from

NAMES = [rule["alert"] for rule in ALERTS]


def test_the_manual_says_what_to_do_about_each_alert():
    assert re.findall(r"^\| `(Jobtide\w+)` \|", MANUAL, re.MULTILINE) == NAMES


def test_each_alert_has_a_case_for_promtool_that_fires_and_one_that_does_not():
    groups = yaml.safe_load((ROOT / "tests/monitoring/alerts-test.yaml").read_text())["tests"]
    cases = {
        (case["alertname"], "exp_alerts" in case) for group in groups for case in group["alert_rule_test"]
    }
    assert cases == {(name, fires) for name in NAMES for fires in (True, False)}


def test_an_empty_scrape_lacks_what_is_named():
    assert {"jobtide_leader", "jobtide_nodes", "jobtide_tasks"} <= set(missing_from([]))
