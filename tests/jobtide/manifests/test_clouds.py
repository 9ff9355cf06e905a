"""The clouds' triggers and identities, the types that are refused by name, and cron's days."""

import subprocess
import sys

import pytest
import yaml

from jobtide.connectors import queues
from tests.jobtide.manifests.samples import BY_REFERENCE, KAFKA, KEDA, authentication, edit


def with_trigger(type, metadata):
    return f"{KEDA.partition('    - type')[0]}    - type: {type}\n      metadata: {{{metadata}}}\n"


SQS = with_trigger("aws-sqs-queue", "queueURL: sacks, awsRegion: eu-west-1")
AZURE = with_trigger("azure-queue", "queueName: sacks, accountName: mill")
MSK = f"{KAFKA}        tls: enable\n        sasl: oauthbearer\n        saslTokenProvider: aws_msk_iam\n"
MSK += "        awsRegion: eu-west-1\n"
BARE_ACCOUNT = "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: default}\n"


def as_identity(text, fields):
    return text + BY_REFERENCE + authentication(f"{{podIdentity: {{{fields}}}}}")


@pytest.mark.parametrize(("text", "provider"), [(SQS, "aws"), (MSK, "aws-eks"), (AZURE, "azure-workload")])
def test_an_identity_moves_into_the_trigger(cli, text, provider):
    result = cli("migrate", as_identity(text, f"provider: {provider}"))
    [migrated] = yaml.safe_load_all(result.out)
    assert (result.code, migrated["spec"]["triggers"][0]["podIdentity"]) == (0, {"provider": provider})
    assert "as the Job's ServiceAccount, default; the cloud must trust that one" in result.err
    again = cli("validate", result.out)
    assert (again.code, again.err) == (0, "")


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (SQS, 1, "awsAccessKeyID and awsSecretAccessKey are required"),
        (AZURE, 1, "connection is required"),
        (SQS + BY_REFERENCE, 0, "isn't in the file"),
        (AZURE + BY_REFERENCE, 0, "isn't in the file"),
        (edit(SQS, "sacks", "sacks, identityOwner: operator"), 0, "needs jobtide run --controller-identity"),
        (as_identity(SQS, "provider: aws") + BARE_ACCOUNT, 1, "annotate it with eks.amazonaws.com/role-arn"),
        (as_identity(edit(AZURE, ", accountName: mill", ""), "provider: azure-workload"), 1, "accountName"),
        (as_identity(KEDA, "provider: aws"), 1, "is of no use to a trigger of type rabbitmq"),
        (with_trigger("azure-servicebus", "queueName: sacks"), 1, "can't read Service Bus; give its depth"),
        (with_trigger("azure-pipelines", "poolID: 1"), 1, "can't read Azure Pipelines"),
        (with_trigger("gcp-pubsub", "topicName: sacks"), 1, "can't read Pub/Sub"),
    ],
)
def test_what_validate_says(cli, text, code, words):
    result = cli("validate", text)
    [line] = result.lines("error" if code else "warning")
    assert result.code == code and words in line


@pytest.mark.parametrize(("text", "extra"), [(SQS, "aws"), (MSK, "aws"), (AZURE, "azure")])
def test_a_missing_extra_is_named(cli, monkeypatch, text, extra):
    monkeypatch.setattr(queues, "find_spec", lambda name: None)
    provider = "aws" if extra == "aws" else "azure-workload"
    [line] = cli("validate", as_identity(text, f"provider: {provider}")).lines("error")
    assert line.endswith(f"pip install 'jobtide[{extra}]'")


def test_an_unused_extra_is_not_imported():
    program = (
        "import sys, jobtide.controller.run; from jobtide.connectors.trigger_types import TRIGGER_TYPES as t;"
        "print('azure-queue' in t, [name for name in ('azure', 'botocore') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stdout == b"True []\n"


@pytest.mark.parametrize(("days", "warnings"), [("* * 1-5", 0), ("* * *", 1), ("* 6 MON-FRI", 1)])
def test_a_cron_with_other_days_for_its_end(cli, days, warnings):
    window = f"timezone: UTC, start: 0 8 * * MON-FRI, end: 0 17 {days}, desiredReplicas: 1"
    result = cli("validate", with_trigger("cron", window))
    assert (result.code, result.err.count("metadata.end: has other days than start")) == (0, warnings)
