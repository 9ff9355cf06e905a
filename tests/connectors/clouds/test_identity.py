"""Real ServiceAccounts and their tokens, exchanged at a stand-in."""

# ruff: noqa: F401, F811 (fixtures of the Kubernetes connector's tests)

import asyncio
import base64
import hashlib
import socket
import ssl
import time
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import aiohttp
import pytest
from aiohttp import web

from jobtide import ProblemError
from jobtide.connectors import identity
from jobtide.connectors.aws.signer import Signer
from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.identity import IdentityRules, Renewed
from jobtide.connectors.kubernetes.parameters import ParameterResolver
from jobtide.connectors.poller import Poller
from jobtide.controller.routes import Routes
from tests.connectors.kubernetes.conftest import client, connect, write_kubeconfig
from tests.connectors.kubernetes.samples import blueprint_of, job_spec, scaled_job
from tests.connectors.watch import Watch
from tests.feeds.clouds import open_azure, sqs_proxy
from tests.servers.clouds import AzuriteWithTokens
from tests.servers.ports import LOOPBACK
from tests.servers.token_service import TENANT, signature, token_service

OWN, OTHER, CHAINED, CONTROLLERS = (f"arn:aws:iam::1:role/{name}" for name in ("own", "other", "far", "keda"))
AWS, AZURE = {"provider": "aws"}, {"provider": "azure-workload"}
MSK = {"consumerGroup": "g", "tls": "enable", "sasl": "oauthbearer", "saslTokenProvider": "aws_msk_iam"}


class Tenant:
    def __init__(self, client, namespace, service, environment):
        self.service, self.namespace, self.poller = service, namespace, Poller(AllowedHosts())
        self.resolver, self.trusted = (
            ParameterResolver(
                client, time.time, "", IdentityRules(each, service.url, service.url, "", environment)
            )
            for each in (("another",), (namespace,))
        )

    def blueprint(self, type, metadata, asked, account="worker", **spec):
        template = job_spec()
        template["template"]["spec"]["serviceAccountName"] = account
        trigger = {"type": type, "metadata": metadata, "podIdentity": asked}
        return blueprint_of(scaled_job(jobTargetRef=template, triggers=[trigger], **spec), self.namespace)

    async def resolve(self, *arguments, resolver=None, **options):
        blueprint = self.blueprint(*arguments, **options)
        [trigger] = blueprint.triggers
        return trigger.settings, await (resolver or self.resolver).resolve(blueprint, trigger, max_age_s=9)

    async def watch(self, *arguments, **options):
        return Watch(self.poller, *await self.resolve(*arguments, **options))

    async def refused(self, *arguments, **options):
        with pytest.raises(ProblemError) as raised:
            settings, parameters = await self.resolve(*arguments, **options)
            settings.check(parameters)
        return raised.value.problem


@pytest.fixture
async def tenant(api, client, namespace, tmp_path):
    accounts, user = f"/api/v1/namespaces/{namespace}/serviceaccounts", f"system:serviceaccount:{namespace}"
    annotations = {
        "eks.amazonaws.com/role-arn": OWN,
        "azure.workload.identity/client-id": "own-client",
        "azure.workload.identity/tenant-id": TENANT,
    }
    for name in ("worker", "stranger", "bare", "controller"):
        await api.post(
            accounts, {"metadata": {"name": name, "annotations": {} if name == "bare" else annotations}}
        )
    issued = await api.post(f"{accounts}/controller/token", {"spec": {"audiences": ["sts.amazonaws.com"]}})
    (file := tmp_path / "token").write_text(issued["status"]["token"])
    environment = {"AWS_ROLE_ARN": CONTROLLERS, "AZURE_CLIENT_ID": "keda", "AZURE_TENANT_ID": TENANT}
    environment |= dict.fromkeys(("AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_FEDERATED_TOKEN_FILE"), str(file))
    async with token_service(api) as service:
        service.trusts = dict.fromkeys((OWN, OTHER, "own-client"), f"{user}:worker")
        service.trusts |= {CHAINED: (OWN, "agreed"), CONTROLLERS: f"{user}:controller"}
        yield (made := Tenant(client, namespace, service, environment))
        await made.poller.aclose()


async def test_sqs_is_read_in_the_role_that_is_asked_for(tenant, sqs):
    roles = []

    def note(request, body):
        roles.append(role := tenant.service.role_of(request, body))
        return None if role else web.Response(status=403)

    async with sqs_proxy(sqs, on_request=note) as url:
        feed = await sqs.new_feed(endpoint=url)
        await feed.publish(2)
        queue, operator = (
            (feed.type, feed.metadata),
            (feed.type, feed.metadata | {"identityOwner": "operator"}),
        )
        for arguments, resolver, role in (
            ((*queue, AWS), None, OWN),
            ((*queue, AWS), tenant.trusted, OWN),
            ((*queue, AWS | {"roleArn": OTHER}), None, OTHER),
            ((*queue, AWS | {"roleArn": CHAINED, "externalID": "agreed"}), None, CHAINED),
            ((*queue, AWS | {"identityOwner": "keda"}), tenant.trusted, CONTROLLERS),
            ((*operator, None), tenant.trusted, CONTROLLERS),
        ):
            roles.clear()
            watched = await tenant.watch(*arguments, resolver=resolver)
            await watched.reads(ready=2)
            watched.monitor.close()
            assert set(roles) == {role}

        tenant.service.granted.clear()
        for watched in [await tenant.watch(*queue, AWS) for _ in range(3)]:
            await watched.reads(ready=2)
        # Another ServiceAccount that names the same role doesn't get the credentials that are there.
        problem = await (await tenant.watch(*queue, AWS, "stranger")).fails("IdentityRefused")
        assert f"{tenant.namespace}/stranger {OWN}" in problem.message
        await (await tenant.watch(*queue, AWS | {"roleArn": CONTROLLERS})).fails("IdentityRefused")
        assert set(tenant.service.granted) == {OWN}

        for arguments, reason in (
            ((*queue, AWS, "absent"), "ServiceAccountNotFound"),
            ((*queue, AWS, "bare"), "IdentityMissing"),
            ((*queue, AWS | {"identityOwner": "keda"}), "ControllerIdentityDisabled"),
            ((*operator, None), "ControllerIdentityDisabled"),
            ((*queue, AZURE), "ProviderNotSupported"),
            ((*queue, None), "InvalidParameter"),
        ):
            assert (await tenant.refused(*arguments)).reason == reason


async def test_a_payload_remembers_its_service_account(tenant):
    blueprint = tenant.blueprint("aws-sqs-queue", {"queueURL": "work"}, AWS, dispatch={})
    packed = (await Routes(tenant.resolver).of_blueprint(blueprint)).packed
    route = await Routes(tenant.resolver).of_payload(packed, tenant.namespace, "uid", None)
    assert route.parameters.identity.subject == f"ServiceAccount {tenant.namespace}/worker"


async def test_an_azure_queue_is_read_with_a_token(tenant, servers, monkeypatch, tmp_path):
    server, resolve, connector = servers[AzuriteWithTokens], socket.getaddrinfo, aiohttp.TCPConnector
    server.authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    server.authority.configure_trust(tls := ssl.create_default_context())
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest, **options: resolve(LOOPBACK, *rest, **options)
    )
    monkeypatch.setattr(aiohttp, "TCPConnector", lambda **options: connector(**options, ssl=tls))
    async with open_azure(servers, AzuriteWithTokens, connection_verify=str(ca)) as new_feed:
        await (feed := await new_feed()).publish(2)
    place = {
        "accountName": server.account,
        "cloud": "Private",
        "endpointSuffix": f"{server.suffix}:{server.port}",
    }
    queue = (feed.type, feed.metadata | place)

    elsewhere = {"identityAuthorityHost": f"http://{LOOPBACK}:{server.port}"}
    for watched in [await tenant.watch(*queue, AZURE | elsewhere) for _ in range(2)]:
        await watched.reads(ready=2)
    assert (
        "AADSTS700213"
        in (await (await tenant.watch(*queue, AZURE, "stranger")).fails("IdentityRefused")).message
    )
    assert tenant.service.granted == ["own-client"]
    for asked, resolver, start in (
        (AZURE | {"identityOwner": "keda"}, tenant.trusted, "cloud must not be Private"),
        (AZURE | {"identityTenantId": "../else"}, None, "podIdentity needs a tenant"),
    ):
        assert (await tenant.refused(*queue, asked, resolver=resolver)).message.startswith(start)


async def test_msk_gets_a_signed_url(tenant, kafka):
    keys = MSK | {"bootstrapServers": kafka.sasl_tls_address, "awsRegion": "eu-west-1", "unsafeSsl": "true"}
    settings, parameters = await tenant.resolve("kafka", keys, AWS)
    token = await Signer(settings.locate(parameters)[0].login.msk).msk_token()
    url = urlsplit(base64.urlsafe_b64decode(f"{token}==").decode())
    query = dict(parse_qsl(url.query))
    given, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    key_id, _, scope = query["X-Amz-Credential"].partition("/")
    signed = urlencode(sorted(query.items()), quote_via=quote)
    canonical = (
        f"GET\n/\n{signed}\nhost:kafka.eu-west-1.amazonaws.com\n\nhost\n{hashlib.sha256().hexdigest()}"
    )
    assert given == signature(tenant.service.secrets[key_id], scope, query["X-Amz-Date"], canonical)
    assert (query["Action"], tenant.service.roles[key_id]) == ("kafka-cluster:Connect", OWN)
    assert scope.endswith("/eu-west-1/kafka-cluster/aws4_request")

    # Apache Kafka is offered it, and knows no such token.
    await Watch(tenant.poller, settings, parameters).fails("AuthenticationFailed")
    problem = await tenant.refused("kafka", keys, AWS | {"identityOwner": "keda"}, resolver=tenant.trusted)
    assert problem.message.startswith("bootstrapServers must be MSK's own")
    assert (await tenant.refused("kafka", keys | {"tls": "disable"}, AWS)).message.startswith("tls must")


async def test_a_credential_is_renewed_early_and_outlasts_an_outage(monkeypatch):
    now, answers = 0, ["first", None, "second", None]

    async def fetch():
        if answer := answers.pop(0):
            return answer, 100
        raise ProblemError("TokenRequestFailed", "down")

    monkeypatch.setattr(identity, "time", type("Clock", (), {"monotonic": lambda: now}))
    renewed = Renewed(fetch)
    for time_s, wanted, left in (
        (0, "first", 3),
        (49, "first", 3),
        (50, "first", 2),
        (59, "first", 2),
        (60, "second", 1),
    ):
        now = time_s
        assert (await asyncio.gather(renewed.get(), renewed.get()), len(answers)) == ([wanted] * 2, left)
    now = 150
    with pytest.raises(ProblemError):
        await renewed.get()
