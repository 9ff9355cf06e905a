import re

import pytest
import yaml

from jobtide.connectors.kubernetes.resources import SCALED_JOBS
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.specs.crd import crds
from jobtide.pipeline.specs.scaled_job import ExplainedStatus, ScaledJobSpec
from tests.connectors.kubernetes.crds import install_crds
from tests.connectors.kubernetes.samples import HOST, scaled_job, trigger
from tests.servers.api import ApiError

SCHEMA = crds()[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


@pytest.fixture
def kubectl(cluster, namespace):
    install_crds(cluster)
    return lambda *args, stdin=None: cluster.kubectl("--namespace", namespace, *args, stdin=stdin)


@pytest.mark.parametrize(("part", "model"), [("spec", ScaledJobSpec), ("status", ExplainedStatus)])
def test_every_field_of_the_models_is_in_the_schema(part, model):
    assert list(SCHEMA["properties"][part]["properties"]) == [
        each.alias for each in model.model_fields.values()
    ]


def test_defaults_are_described():
    fields = SCHEMA["properties"]["spec"]["properties"]
    assert fields["maxReplicaCount"]["description"] == "The most unfinished Jobs. Default: 100."
    assert all(field["description"] for field in fields.values())


def test_the_yaml_has_no_anchors():
    assert "&id" not in yaml.safe_dump_all(crds())


async def test_a_spec_is_stored_as_written_with_unquoted_values_and_no_defaults(kubectl, api, namespace):
    metadata = {"host": HOST, "mode": "QueueLength", "value": 2, "activationValue": 0.5, "unsafeSsl": True}
    manifest = scaled_job(
        triggers=[trigger(metadata)],
        claimTimeout="1m30s",
        scalingStrategy={"customScalingRunningJobPercentage": 0.5},
    )
    kubectl("apply", "-f", "-", stdin=yaml.safe_dump(manifest))
    stored = await api.get(SCALED_JOBS.path(namespace, "resize"))
    assert stored["spec"] == manifest["spec"]
    assert "status" not in stored
    record, _ = read_scaled_job(stored)
    assert (record.rules.triggers[0].value, record.rules.claim_timeout_s) == (2, 90)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"maxReplicaCount": 0}, "spec.maxReplicaCount"),
        ({"claimTimeout": "5 minutes"}, "spec.claimTimeout"),
        ({"triggers": []}, "spec.triggers"),
        ({"rolloutStrategy": "sudden"}, "spec.rolloutStrategy"),
        ({"jobTargetRef": None}, "spec.jobTargetRef"),
    ],
)
async def test_the_api_server_refuses_a_bad_field(kubectl, api, namespace, spec, field):
    with pytest.raises(ApiError, match=re.escape(field)):
        await api.post(SCALED_JOBS.path(namespace), scaled_job(**spec))


async def test_the_table_says_why_it_is_not_ready(kubectl, api, namespace):
    await api.post(SCALED_JOBS.path(namespace), scaled_job(maxReplicaCount=9))
    conditions = [
        {"type": "Active", "status": "True", "reason": "MessagesWaiting"},
        {"type": "Ready", "status": "False", "reason": "QueueNotFound", "message": "no queue work"},
    ]
    status = {"waiting": 7, "pending": 2, "running": 3, "counting": "Exact", "conditions": conditions}
    await api.patch(f"{SCALED_JOBS.path(namespace, 'resize')}/status", {"status": status})

    def table(*args):
        header, row = (re.split(r"\s{2,}", line) for line in kubectl("get", *args).splitlines())
        assert header[-1] == "AGE"
        return dict(zip(header[:-1], row[:-1], strict=True))

    narrow = table("scaledjobs")
    assert narrow == {
        "NAME": "resize",
        "READY": "False",
        "WAITING": "7",
        "PENDING": "2",
        "RUNNING": "3",
        "REASON": "QueueNotFound",
        "MESSAGE": "no queue work",
    }
    assert table("jsj", "-o", "wide") == narrow | {"MAX": "9", "COUNTING": "Exact"}
