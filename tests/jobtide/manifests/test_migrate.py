import asyncio
import json
import re
import shlex

import pytest
import yaml

from jobtide.connectors.kubernetes.manifests import JobManifest
from jobtide.connectors.kubernetes.resources import JOBS, KEDA_SCALED_JOBS, SCALED_JOBS
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.tools.manifests.documents import load_objects
from tests.connectors.kubernetes.crds import install_crds
from tests.e2e.keda import install_keda_crd
from tests.jobtide.manifests.samples import (
    BY_REFERENCE,
    HOSTLESS,
    KAFKA,
    KEDA,
    OURS,
    authentication,
    edit,
    keys,
    secret,
    with_spec,
)

# Unquoted, each of these is something else to kubectl, to PyYAML, or to both.
AWKWARD = ["n", "Y", "off", "No", "010", "08", "0x1F", "0o17", "1e3", "1_000", "1.10", "+1", ".5", "22:00"]
AWKWARD += ["2030-01-02", "=", "1.2.3", "12e", "-0", "1E+2", "0b11"]
FROM_VARIABLE = edit(KAFKA, 'value: "3"', "valueFrom: {secretKeyRef: {name: vault, key: grain}}")


def migrated(cli, *files):
    result = cli("migrate", *files)
    assert result.code == 0, result.err
    assert cli("validate", result.out).code == 0
    return list(yaml.safe_load_all(result.out)), result.err


def rules(manifest):
    identity = {"metadata": {"name": "mill", "namespace": "default", "uid": "uid"}}
    return read_scaled_job(manifest | identity)[0].rules


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            [],
            {
                "scalingStrategy": {"strategy": "default"},
                "rollout": {"strategy": "immediate"},
                "pollingInterval": 30,
                "maxReplicaCount": 100,
            },
        ),
        (["minReplicaCount: 2"], {"minReplicaMode": "buffer"}),
        (
            ["rolloutStrategy: gradual", "rollout: {strategy: immediate}"],
            {"rollout": {"strategy": "gradual"}},
        ),
        (["rollout: {strategy: default}"], {"rollout": {"strategy": "immediate"}}),
        (["scalingStrategy: {strategy: eager}"], {"scalingStrategy": {"strategy": "eager"}}),
    ],
)
def test_kedas_defaults_are_written_out(cli, lines, expected):
    text = with_spec(KEDA, *lines)
    (new,), _ = migrated(cli, text)
    assert new["apiVersion"] == "jobtide.dev/v1alpha1"
    assert new["spec"] | expected == new["spec"]
    assert rules(new) == rules(yaml.safe_load(text))


def test_what_is_migrated_already_stays(cli):
    objects, said = migrated(cli, OURS)
    assert objects == [yaml.safe_load(OURS)]
    assert "nothing to migrate" in said


def test_references_move_into_the_trigger_and_values_stay_in_their_secret(cli):
    vault = secret("{host: 'amqp://mill:hunter2@broker.invalid'}")
    (new, kept), said = migrated(cli, HOSTLESS + BY_REFERENCE, keys("host", "sasl", "vhostName") + vault)
    (trigger,) = new["spec"]["triggers"]
    assert trigger["secretTargetRef"] == [{"parameter": "host", "name": "vault", "key": "host"}]
    assert "authenticationRef" not in trigger
    assert kept == yaml.safe_load(vault)
    assert "2.yaml:3: warning: kind: left out" in said
    assert "hunter2" not in said + json.dumps(new)


def test_a_variable_becomes_a_key_or_the_reference_behind_it(cli):
    by_variable = authentication(
        "{env: [{parameter: host, name: GRAIN}, {parameter: password, name: GRAIN}]}"
    )
    (kafka,), _ = migrated(cli, FROM_VARIABLE + BY_REFERENCE + by_variable)
    assert kafka["spec"]["triggers"][0]["secretTargetRef"] == [
        {"parameter": "password", "name": "vault", "key": "grain"}
    ]
    text = edit(HOSTLESS, '"3"', "amqp://broker.invalid") + BY_REFERENCE
    (rabbitmq,), _ = migrated(cli, text + authentication("{env: [{parameter: host, name: GRAIN}]}"))
    assert rabbitmq["spec"]["triggers"][0]["metadata"]["hostFromEnv"] == "GRAIN"


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (HOSTLESS + BY_REFERENCE, "give migrate its file too"),
        (
            KAFKA + BY_REFERENCE + authentication("{env: [{parameter: username, name: GRAIN}]}"),
            "from a variable",
        ),
        (
            KEDA
            + "      authenticationRef: {name: keys, kind: ClusterTriggerAuthentication}\n"
            + authentication("{}", "ClusterTriggerAuthentication"),
            "in another namespace",
        ),
    ],
)
def test_a_reference_that_cannot_be_moved_is_kept_with_its_object(cli, text, why):
    (new, *others), said = migrated(cli, text)
    assert new["spec"]["triggers"][0]["authenticationRef"]["name"] == "keys"
    assert others == list(yaml.safe_load_all(text))[1:]
    assert re.search(f"authenticationRef: kept, .*{why}", said)


def test_an_authentication_that_a_scaled_object_shares_stays(cli):
    scaled_object = edit(KEDA, "ScaledJob", "ScaledObject") + BY_REFERENCE
    objects, _ = migrated(cli, HOSTLESS + BY_REFERENCE + keys("host"), scaled_object)
    assert [each["kind"] for each in objects] == ["ScaledJob", "TriggerAuthentication", "ScaledObject"]


def test_what_cannot_be_migrated_passes_through(cli):
    unserved = edit(edit(HOSTLESS, "rabbitmq", "mysql"), "mill", "vat") + BY_REFERENCE
    result = cli("migrate", HOSTLESS + BY_REFERENCE + keys("host"), unserved)
    migrated, shared, passed = yaml.safe_load_all(result.out)
    assert (result.code, migrated["apiVersion"], shared["metadata"]["name"]) == (
        1,
        "jobtide.dev/v1alpha1",
        "keys",
    )
    assert passed == yaml.safe_load(unserved)
    assert "2.yaml:17: error: spec.triggers[0].type: 'mysql'" in result.err
    assert result.err.endswith("printed unchanged: ScaledJob vat\n")
    assert "scaledjobs.keda.sh mill" in result.err and "scaledjobs.keda.sh vat" not in result.err


def test_a_wrong_authentication_stays_and_an_unreadable_file_stops_everything(cli):
    result = cli("migrate", HOSTLESS + BY_REFERENCE + authentication("{secretTargetRef: 5}"))
    migrated, _ = yaml.safe_load_all(result.out)
    assert (result.code, migrated["spec"]["triggers"][0]["authenticationRef"]) == (1, {"name": "keys"})
    result = cli("migrate", KEDA, "{")
    assert (result.code, result.out) == (2, "")


@pytest.mark.parametrize(
    ("text", "change"),
    [
        (KEDA, "spec.rollout: immediate deletes working Jobs"),
        (with_spec(KEDA, "minReplicaCount: 5"), "raise it to 105"),
        (with_spec(KEDA, "minReplicaCount: 5", "maxReplicaCount: 3"), "KEDA ran up to 6"),
        (
            with_spec(KEDA, "scalingStrategy: {strategy: custom, customScalingRunningJobPercentage: .5}"),
            "pass it",
        ),
        (edit(KEDA, "amqp:", "http:") + "        useRegex: true\n", "every page"),
        (KAFKA, "isolationLevel: read_uncommitted"),
        (KAFKA, "offsetResetPolicy: under latest"),
        (KAFKA + "        excludePersistentLag: true\n", "after 5 minutes without a commit"),
    ],
)
def test_a_change_of_behaviour_is_warned_of(cli, text, change):
    assert any(change in line for line in cli("migrate", text).lines("warning"))


@pytest.mark.parametrize(
    ("takeover", "annotations"), [("false", {"jobtide.dev/paused": "true"}), ("true", {})]
)
def test_an_object_from_a_cluster_loses_what_belongs_to_the_old_one(cli, takeover, annotations):
    old = yaml.safe_load(KEDA) | {"status": {"lastActiveTime": "2030-01-02T03:04:05Z"}}
    old["metadata"] |= {"uid": "u", "resourceVersion": "7", "finalizers": ["finalizer.keda.sh"]}
    old["metadata"]["annotations"] = {
        "team": "bakers",
        "kubectl.kubernetes.io/last-applied-configuration": "{}",
        "autoscaling.keda.sh/paused": "true",
        "jobtide.dev/takeover": takeover,
    }
    (new,), _ = migrated(cli, json.dumps(old))
    assert new["metadata"] == {"name": "mill", "annotations": {"team": "bakers"} | annotations}
    assert "status" not in new


def test_unquoted_values_are_read_as_kubectl_reads_them(cluster, tmp_path):
    file = tmp_path / "values.yaml"
    values = "".join(f"\n  - {each}" for each in [*AWKWARD, "~", "1.0", "1.5", "-010", "0_8", "1.", "1e+3"])
    file.write_text(f"apiVersion: a.invalid/v1\nkind: A\nmetadata: {{name: a}}\nvalues:{values}\n")
    read = json.loads(cluster.kubectl("label", "--local", "-f", file, "a=b", "-o", "json"))
    assert load_objects(str(file))[0]["values"] == read["values"]


@pytest.fixture
def old_and_new(cli):
    variables = "".join(
        f"              - {{name: V{at}, value: {each} }}\n" for at, each in enumerate(AWKWARD)
    )
    text = edit(
        HOSTLESS, "            env:\n", f'            args: ["a\\n b \\n", 7]\n            env:\n{variables}'
    )
    text = edit(edit(text, '"sacks"', "0755"), "name: mill", "name: mill\n  labels: {version: 1.10}")
    text = with_spec(text, "cooldownPeriod: 30", "minReplicaCount: 1") + "      useCachedMetrics: true\n"
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    settings["data"] = {
        f"k{at}": each for at, each in enumerate([*AWKWARD, "null", "", "\u00e9 \U0001f33e", ".inf"])
    }
    others = (
        keys("host")
        + secret("{host: 'amqp://broker.invalid'}")
        + f"---\n{json.dumps(settings, ensure_ascii=False)}"
    )
    return settings, cli("migrate", text + BY_REFERENCE + others)


async def test_the_output_applies_as_it_is_and_its_job_is_accepted(old_and_new, cluster, api, namespace):
    settings, result = old_and_new
    install_crds(cluster)
    cluster.kubectl("apply", "--validate=strict", "--namespace", namespace, "-f", "-", stdin=result.out)

    assert (await api.get(f"/api/v1/namespaces/{namespace}/configmaps/settings"))["data"] == settings["data"]
    stored = await api.get(SCALED_JOBS.path(namespace, "mill"))
    record, blueprint = read_scaled_job(stored)
    assert (record.rules.triggers[0].queue, stored["metadata"]["labels"]) == ("0755", {"version": "1.10"})
    body = json.loads(JobManifest(blueprint).named("mill-1"))
    job = await api.post(f"/apis/batch/v1/namespaces/{namespace}/jobs", body, dryRun="All")
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["a\n b \n", "7"]
    assert [each["value"] for each in container["env"] if each["name"].startswith("V")] == AWKWARD


async def test_the_advised_commands_delete_the_old_object_and_leave_its_job(cli, cluster, api, namespace):
    old = yaml.safe_load(KEDA)
    old["metadata"] |= {"namespace": namespace, "finalizers": ["finalizer.keda.sh"]}
    result = await asyncio.to_thread(cli, "migrate", json.dumps(old))
    commands = re.findall(r"^ +kubectl (.*)", result.err, re.MULTILINE)
    assert [command.split()[0] for command in commands] == ["annotate", "patch", "delete"]
    install_keda_crd(cluster)
    old_path = KEDA_SCALED_JOBS.path(namespace)
    owner = await api.post(old_path, old)
    job = json.loads(JobManifest(read_scaled_job(owner)[1]).named("at-work"))
    job["metadata"]["ownerReferences"][0]["apiVersion"] = owner["apiVersion"]
    await api.post(JOBS.path(namespace), job)
    # With a CRD this new, the garbage collector may take half a minute to act on the delete.
    for command in commands:
        cluster.kubectl(*shlex.split(command), *["--wait=false"] * command.startswith("delete"))

    for deleting in (await api.get(old_path))["items"]:
        assert deleting["metadata"]["deletionTimestamp"]
        assert deleting["metadata"]["finalizers"] == ["orphan"]
    assert "deletionTimestamp" not in (await api.get(JOBS.path(namespace, "at-work")))["metadata"]
