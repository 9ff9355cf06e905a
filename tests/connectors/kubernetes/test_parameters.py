import asyncio
import base64

import pytest

from jobtide.connectors.kubernetes import references
from jobtide.connectors.kubernetes.parameters import ParameterResolver
from jobtide.connectors.kubernetes.references import ClusterUnavailableError
from jobtide.connectors.kubernetes.resources import CONFIG_MAPS, SECRETS
from jobtide.pipeline.records.problem import ProblemError
from tests.connectors.kubernetes.samples import HOST, blueprint_of, job_spec, scaled_job, trigger
from tests.servers.waiting import eventually


class Asker:
    def __init__(self, client, namespace):
        self.now = 1000.0
        self.resolver = ParameterResolver(client, lambda: self.now)
        self._namespace = namespace

    async def __call__(self, spec, max_age_s=30):
        blueprint = blueprint_of(scaled_job(**spec), self._namespace)
        return await self.resolver.resolve(blueprint, blueprint.triggers[0], max_age_s=max_age_s)

    async def problem(self, spec):
        with pytest.raises(ProblemError) as caught:
            await self(spec)
        assert "hunter2" not in str(caught.value)
        return caught.value.problem


@pytest.fixture(autouse=True)
async def objects(api, namespace):
    text = {"url": "amqp://from-secret\n", "PASSWORD": "hunter2\n", "blank": " "}
    binary = {"binary": base64.b64encode(b"\xff").decode()}
    await api.post(
        SECRETS.path(namespace), {"metadata": {"name": "vault"}, "stringData": text, "data": binary}
    )
    data = {"url": "amqp://from-map", "PASSWORD": "public", "vhost": "shop"}
    await api.post(CONFIG_MAPS.path(namespace), {"metadata": {"name": "settings"}, "data": data})


@pytest.fixture
def ask(client, namespace):
    return Asker(client, namespace)


def ref(name, key, parameter="host"):
    return {"parameter": parameter, "name": name, "key": key}


def from_secret(name="vault", key="url"):
    return {"triggers": [trigger({}, secretTargetRef=[ref(name, key)])]}


def from_env(*env, name="URL", **container):
    return {
        "triggers": [trigger({"hostFromEnv": name})],
        "jobTargetRef": job_spec(env=list(env), **container),
    }


def plain(name, value):
    return {"name": name, "value": value}


def keyed(name, source, object_name, key, **extra):
    return {"name": name, "valueFrom": {source: {"name": object_name, "key": key} | extra}}


def field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


async def test_the_first_source_that_has_a_parameter_wins(ask):
    in_map = [ref("settings", "url"), ref("settings", "vhost", "vhostName")]
    spec = from_env(plain("URL", "amqp://from-env"))
    assert await ask(spec) == {"host": "amqp://from-env"}
    spec["triggers"][0]["configMapTargetRef"] = in_map
    assert await ask(spec) == {"host": "amqp://from-map", "vhostName": "shop"}
    spec["triggers"][0]["secretTargetRef"] = [ref("vault", "url")]
    assert (await ask(spec))["host"] == "amqp://from-secret"
    spec["triggers"][0]["metadata"] |= {"host": HOST, "password": "not taken from here"}
    assert await ask(spec) == {"host": HOST, "vhostName": "shop"}


async def test_variables_are_worked_out_as_the_kubelet_would(ask, namespace):
    both = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "vault"}}]
    absent = {"secretRef": {"name": "absent", "optional": True}}
    cases = [
        (from_env(keyed("URL", "secretKeyRef", "vault", "url")), "amqp://from-secret"),
        (from_env(keyed("URL", "configMapKeyRef", "settings", "url")), "amqp://from-map"),
        (from_env(name="url", envFrom=[*both, absent]), "amqp://from-secret"),
        (from_env(name="M_url", envFrom=[both[0] | {"prefix": "M_"}, both[1]]), "amqp://from-map"),
        (from_env(plain("url", "own"), name="url", envFrom=both), "own"),
        (from_env(plain("URL", "u:$(PASSWORD)@h/$(vhost)"), envFrom=both), "u:hunter2@h/shop"),
        (from_env(plain("URL", "a"), plain("URL", "$(URL)b")), "ab"),
        (
            from_env(plain("A", "a"), plain("URL", "$$(A) $(LATER) $("), plain("LATER", "x")),
            "$(A) $(LATER) $(",
        ),
        (from_env(plain("URL", "kept"), keyed("URL", "secretKeyRef", "vault", "no", optional=True)), "kept"),
        (from_env(field("NS", "metadata.namespace"), plain("URL", "mq.$(NS)")), f"mq.{namespace}"),
    ]
    assert [(await ask(spec))["host"] for spec, _ in cases] == [host for _, host in cases]


async def test_only_what_the_key_needs_is_read(ask):
    spec = from_env(
        keyed("OTHER", "secretKeyRef", "absent", "key"),
        keyed("URL", "secretKeyRef", "vault", "url"),
        envFrom=[{"secretRef": {"name": "also-absent"}}],
    )
    spec["jobTargetRef"]["template"]["spec"]["containers"].insert(0, {"name": "sidecar"})
    assert await ask(spec | {"envSourceContainerName": "worker"}) == {"host": "amqp://from-secret"}
    assert ask.resolver.objects_count == 1


async def test_what_is_missing_is_named_without_a_value(ask, namespace, monkeypatch):
    monkeypatch.setenv("URL", "the controller's own")
    doubling = [plain("URL", "x"), *[plain("URL", "$(URL)$(URL)")] * 40]
    cases = [
        (from_secret("absent"), "SecretNotFound", f"Secret {namespace}/absent"),
        (from_secret(key="absent"), "SecretKeyNotFound", "'absent'"),
        (from_secret(key="blank"), "ParameterEmpty", "host"),
        (from_secret(key="binary"), "InvalidParameter", "not text"),
        (from_env(keyed("URL", "configMapKeyRef", "absent", "url")), "ConfigMapNotFound", "absent"),
        (from_env(keyed("URL", "secretKeyRef", "absent", "url", optional=True)), "ParameterEmpty", "host"),
        (from_env(envFrom=[{"secretRef": {"name": "absent"}}]), "SecretNotFound", "absent"),
        (from_env(), "VariableNotFound", "'worker' has no variable 'URL'"),
        (from_env(name="amqp://u:hunter2@h"), "VariableNotFound", "no variable"),
        (from_env(field("URL", "status.podIP")), "VariableNotFound", "inside a running pod"),
        (from_env() | {"envSourceContainerName": "absent"}, "ContainerNotFound", "'absent'"),
        (from_env("URL=hunter2"), "InvalidSpec", "containers[0].env[0]"),
        (from_env(*doubling), "InvalidParameter", "expansions"),
    ]
    for spec, reason, words in cases:
        problem = await ask.problem(spec)
        assert (problem.reason, words in problem.message) == (reason, True), problem


async def test_a_name_that_could_alter_the_path_is_never_sent(proxied_client, proxy, namespace):
    ask = Asker(proxied_client, namespace)
    for name in ("", "..", "other/vault", "vault?watch=true", "vault%2F", "vault\n"):
        assert (await ask.problem(from_secret(name))).reason == "SecretNotFound"
    assert proxy.accepted == 0


async def test_get_is_the_only_right_needed(account, namespace):
    ask = Asker(account.client, namespace)
    assert (await ask.problem(from_secret())).reason == "SecretForbidden"
    await account.grant("", "secrets", "get")
    assert await ask(from_secret(), max_age_s=0) == {"host": "amqp://from-secret"}


async def test_callers_share_one_request_until_it_is_too_old(ask, client, api, namespace, monkeypatch):
    requests, get = [], client.get
    monkeypatch.setattr(client, "get", lambda path: requests.append(path) or get(path))
    impatient, *others = [asyncio.create_task(ask(from_secret())) for _ in range(500)]
    await asyncio.sleep(0)
    impatient.cancel()
    assert {each["host"] for each in await asyncio.gather(*others)} == {"amqp://from-secret"}

    await api.patch(SECRETS.path(namespace, "vault"), {"stringData": {"url": "amqp://rotated"}})
    ask.now += 29
    assert (await ask(from_secret()), len(requests)) == ({"host": "amqp://from-secret"}, 1)
    ask.now += 2
    assert (await ask(from_secret()), len(requests)) == ({"host": "amqp://rotated"}, 2)


async def test_what_nobody_asks_for_is_dropped(ask, monkeypatch):
    monkeypatch.setattr(references, "KEPT_MIN_S", 0.05)
    assert await ask(from_secret(), max_age_s=0)
    await eventually(lambda: ask.resolver.objects_count == 0)


async def test_an_outage_is_no_problem_of_the_scaled_job_and_is_not_cached(proxied_client, proxy, namespace):
    ask = Asker(proxied_client, namespace)
    await proxy.down()
    with pytest.raises(ClusterUnavailableError):
        await ask(from_secret())
    await proxy.up()
    assert await ask(from_secret()) == {"host": "amqp://from-secret"}


async def test_the_cluster_wide_authentication_is_refused_without_its_flag(ask):
    reference = {"name": "shared", "kind": "ClusterTriggerAuthentication"}
    problem = await ask.problem({"triggers": [trigger(authenticationRef=reference)]})
    assert (problem.reason, "--cluster-secrets" in problem.message) == ("ClusterSecretsDisabled", True)
