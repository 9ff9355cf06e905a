import asyncio
import json
import os
import sys

import pytest
import yaml

from jobtide.cluster import cluster_client
from jobtide.connectors.kubernetes import credentials, parsing
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.parsing import parse_object, split_lines
from jobtide.errors import InputError
from jobtide.pipeline.records.problem import ProblemError
from tests.servers.waiting import eventually

DEFAULT = "/api/v1/namespaces/default"


def config(user=None, context="a", server="https://127.0.0.1:1", **overrides):
    document = {
        "clusters": [{"name": context, "cluster": {"server": server}}],
        "users": [{"name": context, "user": user or {"token": "hunter2"}}],
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        "current-context": context,
    }
    return yaml.safe_dump(document | overrides)


async def failure_of(request):
    with pytest.raises(ApiError) as caught:
        await request
    return caught.value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such file"),
        ("", "not a valid kubeconfig"),
        ("users: [{token: hunter2", "not valid YAML at line 1"),
        (config(**{"current-context": ""}), "no current-context"),
        (config(**{"current-context": "b"}), "with name b"),
        (config(server="hunter2"), "needs a server"),
        (config(users=[{"name": "a", "token": "hunter2"}]), "Expected key user"),
        (config({"client-certificate-data": "aHVudGVyMg=="}), "not valid PEM"),
        (config({"exec": {"apiVersion": "v1", "command": "/no/plugin"}}), "/no/plugin: No such file"),
        (config({"exec": {"apiVersion": "v1", "command": "x", "env": [{"value": "hunter2"}]}}), "key name"),
    ],
)
async def test_a_bad_kubeconfig_is_one_line_that_names_it_and_quotes_no_credential(
    tmp_path, caplog, text, cause
):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(ProblemError, match=cause) as caught:
        await KubernetesClient.connect(path)
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    assert "hunter2" not in message + caplog.text


async def test_of_several_files_the_first_chooses_the_context_as_in_kubectl(tmp_path, monkeypatch):
    (tmp_path / "a").write_text(config())
    (tmp_path / "b").write_text(config(context="b", server="https://127.0.0.1:2"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("absent", "a", "b")))
    client = await KubernetesClient.connect()
    await client.aclose()
    assert client.server == "https://127.0.0.1:1"


async def test_without_a_kubeconfig_a_pod_uses_its_service_account(
    cluster, api, namespace, tmp_path, monkeypatch
):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    library = "kubernetes_asyncio.config.incluster_config"
    monkeypatch.setattr(f"{library}.SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(f"{library}.SERVICE_CERT_FILENAME", str(cluster.ca_file))
    with pytest.raises(ProblemError, match="automountServiceAccountToken"):
        await KubernetesClient.connect()
    (tmp_path / "token").write_text(cluster.token)
    client = await KubernetesClient.connect()
    try:
        assert (await client.get(DEFAULT))["kind"] == "Namespace"
    finally:
        await client.aclose()

    monkeypatch.setattr("jobtide.connectors.kubernetes.credentials._POD_NAMESPACE", tmp_path / "namespace")
    with pytest.raises(InputError, match="namespace: no such file; mount the pod's namespace there"):
        async with cluster_client() as client:
            print(client.namespace)
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    await api.post(accounts, {"metadata": {"name": "projected"}})
    issued = await api.post(f"{accounts}/projected/token", {"spec": {}})
    (tmp_path / "token").write_text(issued["status"]["token"])
    async with cluster_client() as client:
        assert client.namespace == namespace


async def test_a_401_reloads_the_credentials_once_for_all_requests(cluster, connect, tmp_path):
    token, runs = tmp_path / "token", tmp_path / "runs"
    version = "client.authentication.k8s.io/v1"

    def issue(value):
        token.write_text(
            json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": value}})
        )

    plugin = f"open({str(runs)!r}, 'a').write('.'); print(open({str(token)!r}).read())"
    issue("expired")
    client = await connect(
        user={"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", plugin]}}
    )
    issue(cluster.token)
    replies = await asyncio.gather(*(client.get(DEFAULT) for _ in range(5)))
    assert {reply["kind"] for reply in replies} == {"Namespace"}
    assert runs.read_text() == ".."


async def test_a_token_file_is_read_again_before_anything_is_refused(cluster, connect, tmp_path, monkeypatch):
    token = tmp_path / "token"
    token.write_text("old\n")
    client = await connect(user={"tokenFile": str(token)})
    monkeypatch.setattr(credentials, "RELOAD_PAUSE_S", 3600)
    assert (await failure_of(client.get(DEFAULT))).status == 401
    token.write_text(f"{cluster.token}\n")
    assert (await failure_of(client.get(DEFAULT))).status == 401
    monkeypatch.setattr(credentials, "REFRESH_PERIOD_S", 0)
    assert (await client.get(DEFAULT))["kind"] == "Namespace"


async def test_a_reload_never_moves_to_another_server(cluster, connect, write_kubeconfig, proxy, caplog):
    path = write_kubeconfig(user={"token": "expired"})
    client = await connect(path)
    write_kubeconfig(server=proxy.reroute(cluster.url), path=path)
    assert (await failure_of(client.get(DEFAULT))).status == 401
    assert proxy.accepted == 0
    assert "names another server" in caplog.text


async def test_an_untrusted_certificate_is_refused(cluster, connect, tmp_path):
    (tmp_path / "config").write_text(config(server=cluster.url))
    client = await connect(tmp_path / "config")
    assert "certificate isn't trusted" in (await failure_of(client.get(DEFAULT))).message


async def test_errors_carry_the_servers_words_whether_json_or_text(client):
    error = await failure_of(client.get(f"{DEFAULT}/pods/absent"))
    assert (error.status, error.reason, error.message) == (404, "NotFound", 'pods "absent" not found')
    error = await failure_of(client.get("/apis/absent.test/v1/things"))
    assert (error.status, error.reason, error.message) == (404, "", "404 page not found")


async def test_silence_and_an_outage_are_no_refusals(proxied_client, proxy):
    proxy.freeze()
    error = await failure_of(proxied_client.urgently("GET", DEFAULT, None, 0.1))
    assert (error.reason, error.is_refusal) == ("Timeout", False)
    await proxy.down()
    error = await failure_of(proxied_client.get(DEFAULT))
    assert (error.reason, error.is_refusal) == ("Unreachable", False)
    assert error.message.endswith("connection refused")


async def test_a_watch_takes_no_connection_from_requests_and_ends_on_silence(connect, namespace):
    client = await connect()
    path, query, kinds = f"/api/v1/namespaces/{namespace}/pods", {"watch": "true", "resourceVersion": 0}, []

    async def watch():
        async with client.stream(path, query, silence_s=1) as chunks:
            kinds.append((await client.get(DEFAULT))["kind"])
            await anext(chunks)

    assert ((await failure_of(watch())).reason, kinds) == ("Timeout", ["Namespace"])


async def test_requests_reuse_a_connection_across_a_refresh(proxied_client, proxy, monkeypatch):
    monkeypatch.setattr(credentials, "REFRESH_PERIOD_S", 0)
    for _ in range(3):
        await proxied_client.get(DEFAULT)
    assert proxy.accepted == 1
    await proxied_client.aclose()
    await eventually(lambda: proxy.connections == 0)


def test_an_error_is_cut_to_one_short_line_and_its_wait_is_capped():
    error = ApiError.from_reply(429, b"slow\ndown " * 500, "86400")
    assert (len(error.message), error.retry_after_s, error.is_refusal) == (500, 30, False)
    assert error.message.startswith("slow down slow")


async def lines_of(*chunks):
    async def stream():
        for chunk in chunks:
            yield chunk

    return [line async for line in split_lines(stream())]


async def test_lines_are_cut_from_any_chunks_up_to_a_cap(monkeypatch):
    assert await lines_of(b"a", b"b\nc\n\nd", b"e", b"\ncut off") == [b"ab", b"c", b"de"]
    monkeypatch.setattr(parsing, "LINE_BYTES_MAX", 4)
    assert "longer than 4 bytes" in (await failure_of(lines_of(b"abc", b"de"))).message


def test_absurd_nesting_costs_only_itself():
    parsed = parse_object(b'{"text":"[\\"{","deep":%b,"after":1}' % (b"[" * 3000 + b"]" * 3000))
    assert (parsed["text"], parsed["after"]) == ('["{', 1)


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"cut":'])
def test_a_reply_that_is_no_object_is_an_api_error(body):
    with pytest.raises(ApiError, match="not a JSON object"):
        parse_object(body)
