import pytest

from jobtide.connectors.hosts import Address, AllowedHosts
from jobtide.connectors.kafka.settings import KafkaSettings, parse_endpoint
from jobtide.connectors.poller import Poller
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.records.problem import ProblemError
from tests.connectors.watch import Watch

KEYS = {"bootstrapServers": "broker.invalid:9092", "consumerGroup": "workers", "topic": "videos"}
LOGIN = {"username": "user", "password": "hunter2"}
OAUTH = {**LOGIN, "sasl": "oauthbearer", "oauthTokenEndpointUri": "https://issuer.invalid/token"}


def read(metadata, **trigger):
    spec = {
        "jobTargetRef": {"template": {"spec": {"containers": [{"name": "worker"}]}}},
        "triggers": [{"type": "kafka", "metadata": KEYS | metadata, **trigger}],
    }
    return read_scaled_job({"metadata": {"namespace": "default", "name": "n", "uid": "u"}, "spec": spec})[0]


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({}, ("videos", 10, 0)),
        ({"lagThreshold": 3, "activationLagThreshold": "2"}, ("videos", 3, 2)),
        ({"version": "2.8.0", "awsRegion": "x", "keytab": "x", "unheardOf": "x"}, ("videos", 10, 0)),
        ({"topic": "", "topicFromEnv": "TOPIC", "limitToPartitionsWithLag": "True"}, ("$TOPIC", 10, 0)),
        ({"topic": ""}, ("topics of workers", 10, 0)),
    ],
)
def test_keys_are_read_as_keda_reads_them(metadata, expected):
    [trigger] = read(metadata).rules.triggers
    assert (trigger.queue, trigger.value, trigger.activation) == expected


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"bootstrapServers": " "}, "bootstrapServers: required, here or as bootstrapServersFromEnv"),
        ({"consumerGroup": ""}, "consumerGroup: required"),
        ({"topic": "a,b"}, "topic: must be one name"),
        ({"lagThreshold": "0"}, "lagThreshold"),
        ({"lagThreshold": "1.5"}, "lagThreshold"),
        ({"offsetResetPolicy": "Latest"}, "offsetResetPolicy"),
        ({"isolationLevel": "serializable"}, "isolationLevel"),
        ({"partitionLimitation": "3-1"}, "partitionLimitation: must be numbers and ranges"),
        ({"limitToPartitionsWithLag": True, "allowIdleConsumers": True}, "allowIdleConsumers contradict"),
        ({"limitToPartitionsWithLag": True, "ensureEvenDistributionOfPartitions": True}, "contradict"),
        ({"limitToPartitionsWithLag": True, "topic": ""}, "needs topic"),
        ({"ensureEvenDistributionOfPartitions": True, "topic": ""}, "needs topic"),
    ],
)
def test_bad_metadata_is_refused_by_name(metadata, words):
    assert words in read(metadata).problem.message


def test_a_kerberos_parameter_is_refused_by_name():
    reference = {"parameter": "keytab", "name": "secret", "key": "keytab"}
    assert "'keytab'" in read({}, secretTargetRef=[reference]).problem.message


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"bootstrapServers": "user:hunter2@broker.invalid"}, "bootstrapServers"),
        ({"bootstrapServers": "PLAINTEXT://broker.invalid:9092"}, "bootstrapServers"),
        ({"bootstrapServers": "broker.invalid:0"}, "bootstrapServers"),
        ({"bootstrapServers": "bröker.invalid"}, "bootstrapServers"),
        ({"bootstrapServers": ","}, "bootstrapServers"),
        ({"consumerGroup": "g" * 2000}, "consumerGroup"),
        ({"topic": "hunter2!"}, "topic must be one name"),
        ({"topic": ""}, "topic must be one name"),
        ({"tls": "true"}, "tls must be enable or disable"),
        ({"tls": "enable", "cert": "hunter2"}, "cert and key go together"),
        ({"tls": "enable", "ca": "/hunter2/ca.pem"}, "ca must be certificates as PEM text"),
        ({"sasl": "hunter2"}, "sasl must be one of"),
        ({"sasl": "gssapi"}, "gssapi"),
        ({"sasl": "scram_sha512", "password": "hunter2"}, "needs username and password"),
        ({"sasl": "oauthbearer", "saslTokenProvider": "aws_msk_iam"}, "awsRegion"),
        ({**OAUTH, "oauthTokenEndpointUri": "file:///hunter2"}, "oauthTokenEndpointUri"),
        ({**OAUTH, "oauthTokenEndpointUri": "https://u:hunter2@issuer.invalid/"}, "oauthTokenEndpointUri"),
        ({**OAUTH, "oauthExtensions": "hunter2"}, "oauthExtensions"),
    ],
)
def test_bad_parameters_are_refused_by_name_and_not_repeated(parameters, words):
    with pytest.raises(ProblemError, match=words) as refusal:
        Watch(Poller(AllowedHosts()), KafkaSettings(topic="videos"), KEYS | parameters)
    assert "hunter2" not in str(refusal.value)


def test_servers_in_any_order_or_case_are_one_endpoint():
    endpoint = parse_endpoint({"bootstrapServers": "B.invalid:9093, [::1], a.invalid", **OAUTH})

    assert endpoint == parse_endpoint(
        {"bootstrapServers": "a.invalid:9092,b.invalid:9093,[::1]:9092", **OAUTH}
    )
    assert Address("::1", 9092) in endpoint.servers
    assert "hunter2" not in repr(endpoint)
