"""What the chart renders, with no cluster."""

import re
import tomllib

import orjson
import pytest
import yaml

from jobtide.cli.run import run
from tests.commands import ROOT
from tests.deploy.helm import CHART, HelmError, helm, render
from tests.docs.pages import yaml_blocks

MONITORING = ROOT / "deploy/monitoring"


def one(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def container(objects):
    return one(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]


def grants(**values):
    roles = [each for each in render(**values) if each["kind"] in ("Role", "ClusterRole")]
    return {
        f"{verb} {resource}{'.' * bool(group)}{group}"
        for role in roles
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_chart_passes_lint_and_has_the_projects_version():
    helm("lint", "--strict", CHART)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container(render())["image"] == f"jobtide:{version}"


def test_a_value_grants_what_its_feature_needs_and_no_more():
    usual = grants()
    assert not [each for each in usual if re.search(r"\*|nodes|eviction|(?<!get) secrets", each)]
    assert grants(dispatch={"enabled": True}) - usual == {"create secrets", "patch secrets", "patch pods"}
    assert grants(keda={"mode": "shadow"}) - usual == {"list scaledjobs.keda.sh", "watch scaledjobs.keda.sh"}
    draining = grants(scaleDown={"enabled": True, "deleteNodes": False}) - usual
    assert {each for each in draining if not each.startswith(("get", "list", "watch"))} == {
        "patch nodes",
        "create pods/eviction",
        "patch scaledownpolicies/status.jobtide.dev",
    }


def test_every_flag_is_one_that_jobtide_takes():
    objects = render(
        namespaces=["a", "b"],
        selector="team in (video, audio), tier",
        allowHosts=["*.brokers.svc:5672"],
        dryRun=True,
        dashboard={"enabled": True, "hosts": ["jobtide.example"]},
        replicas=1,
        log={"level": "debug", "format": "text"},
        record={"secretName": "log"},
        events={"secretName": "in", "key": "urls"},
        extraArgs=["--record-keep=2"],
    )
    flags = run.make_context("run", container(objects)["args"][1:]).params
    assert (flags["namespaces"], flags["dry_run"], flags["record_keep"]) == (("a", "b"), True, 2)
    assert (flags["dashboard"], flags["scale_down"], len(flags["selector"])) == (("", 8090), False, 2)
    variables = {option.envvar: option.name for option in run.params}
    assert {
        variables[each["name"]]: each["valueFrom"]["secretKeyRef"] for each in container(objects)["env"]
    } == {"events": {"name": "in", "key": "urls"}, "record": {"name": "log", "key": "url"}}


def test_a_dry_run_has_one_replica_and_can_only_read():
    dashboard = {"enabled": True, "hosts": ["jobtide.example"]}
    assert one(render(dryRun=True, dashboard=dashboard), "Deployment")["spec"]["replicas"] == 1
    features = {
        "scaleDown": {"enabled": True, "clusterAPI": True},
        "dispatch": {"enabled": True},
        "keda": {"mode": "takeover"},
        "clusterSecrets": {"namespace": "shared"},
    }
    reads = {each for each in grants(**features) if re.match(r"(get|list|watch) (?!leases)", each)}
    assert grants(dryRun=True, **features) == reads


def test_the_dashboard_stays_on_loopback_until_it_has_a_host():
    objects = render(dashboard={"enabled": True})
    assert "--dashboard=127.0.0.1:8090" in container(objects)["args"]
    assert [port["name"] for port in one(objects, "Service")["spec"]["ports"]] == ["http"]


def test_the_alerts_and_the_grafana_dashboard_arrive_unchanged():
    rules, dashboard = MONITORING / "alerts.yaml", MONITORING / "grafana-dashboard.json"
    objects = render(
        f"--set-file=prometheusRule.rules={rules},grafana.dashboard={dashboard}",
        serviceMonitor={"enabled": True, "labels": {"release": "prometheus"}},
    )
    assert one(objects, "PrometheusRule")["spec"] == yaml.safe_load(rules.read_text())
    (text,) = one(objects, "ConfigMap")["data"].values()
    assert orjson.loads(text) == orjson.loads(dashboard.read_bytes())
    monitor, service = one(objects, "ServiceMonitor"), one(objects, "Service")
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_the_manual_names_every_value_and_its_example_renders():
    page = ROOT / "docs/deploying.md"
    names = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [name for name in names if not re.search(rf"`{name}[.`]", page.read_text())] == []
    (values,) = map(yaml.safe_load, yaml_blocks(page).values())
    assert container(render(**values))["image"].startswith(values["image"]["repository"])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"scaledown": {"enabled": True}}, "scaledown"),
        ({"keda": {"mode": "on"}}, "keda/mode"),
        ({"image": {"repository": "jobtide:1"}}, "image/repository"),
        ({"image": {"tag": 20261225}}, "image/tag"),  # which Helm would print as 2.0261225e+07
        ({"scaleDown": {"clusterAPI": True}}, "needs scaleDown.enabled"),
        ({"dashboard": {"enabled": True, "hosts": ["jobtide.example"]}}, "needs replicas=1"),
        ({"extraArgs": ["--events=amqp://me:hunter2@rabbit/?exchange=in"]}, "put it in a Secret"),
        ({"prometheusRule": {"rules": "deploy/monitoring/alerts.yaml"}}, "--set-file"),
        ({"grafana": {"dashboard": "deploy/monitoring/grafana-dashboard.json"}}, "--set-file"),
    ],
)
def test_a_wrong_value_is_named(values, cause):
    with pytest.raises(HelmError, match=cause) as caught:
        render(**values)
    assert "hunter2" not in str(caught.value)
