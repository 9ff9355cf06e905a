import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from jobtide.pipeline.records.problem import ProblemError


@pytest.fixture
def certified(rabbitmq):
    return {
        "host": f"amqps://127.0.0.1:{rabbitmq.tls_port}",
        "tls": "enable",
        "ca": rabbitmq.ca_pem,
        "cert": rabbitmq.client_cert_pem,
        "key": rabbitmq.client_key_pem,
    }


async def test_a_password_over_tls(rabbitmq, queues, watch):
    queue = await queues.declare(exchange=True)
    watched = watch(queue, host=rabbitmq.tls_url, tls="enable", ca=rabbitmq.ca_pem)
    await watched.reads(arrivals=0)
    await queues.publish(queue)
    await watched.reads(ready=1, arrivals=1)


async def test_an_unknown_authority_is_refused_unless_unsafe_ssl(rabbitmq, queues, watch):
    queue = await queues.declare()
    assert "not trusted" in (await watch(queue, host=rabbitmq.tls_url).fails("TlsFailed")).message
    await watch(queue, {"unsafeSsl": "true"}, host=rabbitmq.tls_url).reads(ready=0)


async def test_the_query_of_a_url_is_not_obeyed(rabbitmq, watch, tmp_path):
    (tmp_path / "ca.pem").write_text(rabbitmq.ca_pem)
    await watch("any", host=f"{rabbitmq.tls_url}?cafile={tmp_path}/ca.pem&no_verify_ssl=1").fails("TlsFailed")


async def test_the_wrong_scheme_for_a_port(rabbitmq, watch):
    await watch("any", host=rabbitmq.url.replace("amqp", "amqps")).fails("TlsFailed")
    await watch("any", host=rabbitmq.tls_url.replace("amqps", "amqp")).fails("BrokerUnreachable")


async def test_a_certificate_without_a_password_logs_in_by_itself(queues, watch, certified):
    await watch(await queues.declare(), **certified).reads(ready=0)


async def test_a_password_wins_over_a_certificate(watch, certified):
    await watch("any", **certified, username="nobody", password="wrong").fails("AuthenticationFailed")


async def test_a_certificate_of_another_authority_is_refused(watch, certified):
    stranger = trustme.CA().issue_cert("stranger")
    pair = {"cert": stranger.cert_chain_pems[0], "key": stranger.private_key_pem}
    await watch("any", **certified | {name: pem.bytes().decode() for name, pem in pair.items()}).fails(
        "TlsFailed"
    )


async def test_an_encrypted_key_needs_its_password(queues, watch, certified):
    key = serialization.load_pem_private_key(certified["key"].encode(), None)
    certified["key"] = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"open sesame"),
    ).decode()
    queue = await queues.declare()
    for wrong in ({}, {"keyPassword": "wrong"}):
        with pytest.raises(ProblemError, match="keyPassword"):
            watch(queue, **certified, **wrong)
    await watch(queue, **certified, keyPassword="open sesame").reads(ready=0)
