"""Manifests for the connector's tests. Nothing here is ever run or connected to."""

from jobtide.connectors.kubernetes.resources import SCALED_JOB_LABEL
from jobtide.connectors.trigger_types import read_scaled_job

HOST = "amqp://broker.invalid"


def job_spec(**container):
    worker = {"name": "worker", "image": "worker:1"} | container
    return {"template": {"spec": {"containers": [worker]}}}


def trigger(metadata=None, **fields):
    metadata = {"host": HOST} if metadata is None else metadata
    return {"type": "rabbitmq", "metadata": {"queueName": "work"} | metadata} | fields


def scaled_job(name="resize", metadata=None, **spec):
    return {
        "apiVersion": "jobtide.dev/v1alpha1",
        "kind": "ScaledJob",
        "metadata": {"name": name} | (metadata or {}),
        "spec": {"jobTargetRef": job_spec(), "triggers": [trigger()]} | spec,
    }


def blueprint_of(manifest, namespace="shop"):
    metadata = {"namespace": namespace, "uid": "uid-1"} | manifest["metadata"]
    record, blueprint = read_scaled_job(manifest | {"metadata": metadata})
    assert blueprint, record.problem
    return blueprint


def owned_by(owner, **overrides):
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [
        {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True} | identity | overrides
    ]


def job(name, owners=(), **spec):
    """A Job with jobtide's label on it and on its pods."""
    labels = {SCALED_JOB_LABEL: "resize"}
    template = {
        "metadata": {"labels": labels},
        "spec": job_spec()["template"]["spec"] | {"restartPolicy": "Never"},
    }
    return {
        "metadata": {"name": name, "labels": labels, "ownerReferences": list(owners)},
        "spec": {"template": template} | spec,
    }
