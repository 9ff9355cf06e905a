"""The metrics and labels that the Grafana dashboard, the alerts and the docs name."""

import json
import re
from collections import defaultdict
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DASHBOARD = json.loads((ROOT / "deploy/monitoring/grafana-dashboard.json").read_text())
GROUPS = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"]
ALERTS = [rule for group in GROUPS for rule in group["rules"]]
MANUAL = (ROOT / "docs/observing.md").read_text()

_METRIC = r"\b((?:jobtide|process)_[a-z_]+)"
_FROM_THE_SCRAPER = {"job", "instance", "service"}
_POD_NAMESPACE = {"jobtide_leader"}  # the scraper's too


def queries():
    """Each expression, with the text that shows its labels."""
    for rule in ALERTS:
        yield rule["expr"], rule["annotations"]["summary"]
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", ()):
            yield target["expr"], target.get("legendFormat", "")
    for variable in DASHBOARD["templating"]["list"]:
        if match := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            yield match[1], f"{{{{{match[2]}}}}}"


def missing_from(families):
    """What is named and not in this scrape, and what is in it and not in the manual."""
    labels = defaultdict(set)
    for family in families:
        for sample in family.samples:
            labels[sample.name] |= sample.labels.keys()
    return [*_missing_for_queries(dict(labels)), *_missing_for_manual(families)]


def _missing_for_queries(labels):
    for expression, text in queries():
        selectors = re.findall(_METRIC + r"(?:\{(.*?)\})?", expression)
        assert selectors, expression
        available = set(_FROM_THE_SCRAPER)
        for metric, matchers in selectors:
            if metric not in labels:
                yield metric
                continue
            available |= labels[metric] | ({"namespace"} if metric in _POD_NAMESPACE else set())
            for label in set(re.findall(r'(\w+)[=!]=?~?"', matchers)) - labels[metric]:
                yield f"{metric}{{{label}}}"
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", expression)))
        for label in {*grouped, *re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", text)} - available:
            yield f"{label} in {expression}"


def _missing_for_manual(families):
    suffixes = {"counter": "_total"}
    served = {
        family.name + suffixes.get(family.type, ""): family
        for family in families
        if family.name.startswith("jobtide_") and not family.name.endswith("_seconds_created")
    }
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    yield from sorted(set(re.findall(r"`(jobtide_[a-z_]+)[`{]", pages)) - served.keys())
    listed = {}
    for names, labels in re.findall(r"^\| (`jobtide_.*?) \|(.*?)\|", MANUAL, re.MULTILINE):
        named = set(re.findall(r"`(\w+)`", labels.replace("ScaledJob", "`namespace` `scaledjob`")))
        listed |= dict.fromkeys(re.findall(_METRIC, names), named)
    for name, family in served.items():
        found = {label for sample in family.samples for label in sample.labels} - {"le", "group"}
        if name not in listed or (family.samples and listed[name] != found):
            yield f"{name} with {sorted(found)} in the manual's table"
