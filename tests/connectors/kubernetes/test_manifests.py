import copy
import json

import pytest

from jobtide.connectors.kubernetes.manifests import JobManifest, label_value
from tests.connectors.kubernetes.samples import blueprint_of, job_spec, scaled_job


def job_of(manifest):
    return json.loads(JobManifest(blueprint_of(manifest)).named("resize-1"))


def test_metadata_is_copied_except_what_belongs_to_the_scaled_job_alone():
    kept = {"note": "hello", "scaledjob.keda.sh/job-excluded-labels": "private, secret"}
    dropped_annotations = (
        "kubectl.kubernetes.io/last-applied-configuration",
        "autoscaling.keda.sh/paused",
        "jobtide.dev/paused",
        "jobtide.dev/template",
        "argocd.argoproj.io/tracking-id",
        "meta.helm.sh/release-name",
    )
    dropped_labels = ("private", "secret", "app.kubernetes.io/instance", "app.kubernetes.io/managed-by")
    manifest = scaled_job(
        metadata={
            "labels": dict.fromkeys((*dropped_labels, "jobtide.dev/scaledjob", "team"), "x"),
            "annotations": kept | dict.fromkeys(dropped_annotations, "false"),
        }
    )
    owner = {"apiVersion": "jobtide.dev/v1alpha1", "kind": "ScaledJob", "name": "resize", "uid": "uid-1"}
    assert job_of(manifest)["metadata"] == {
        "name": "resize-1",
        "labels": {"team": "x", "jobtide.dev/scaledjob": "resize", "app.kubernetes.io/managed-by": "jobtide"},
        "annotations": kept | {"jobtide.dev/template": blueprint_of(manifest).record.rules.template},
        "ownerReferences": [owner | {"controller": True}],
    }


def test_the_pod_gets_our_label_and_each_container_the_jobs_uid():
    spec = job_spec(env=[{"name": "A", "value": "1"}, {"name": "JOBTIDE_JOB_UID", "value": "mine"}])
    spec["template"]["metadata"] = {"labels": {"app": "a", "jobtide.dev/scaledjob": "other"}}
    spec["template"]["spec"]["initContainers"] = [{"name": "setup", "env": None}]
    written = copy.deepcopy(spec)
    template = job_of(scaled_job(jobTargetRef=spec))["spec"]["template"]
    assert template["metadata"]["labels"] == {"app": "a", "jobtide.dev/scaledjob": "resize"}
    field = {"fieldPath": "metadata.labels['batch.kubernetes.io/controller-uid']"}
    uid = {"name": "JOBTIDE_JOB_UID", "valueFrom": {"fieldRef": field}}
    assert template["spec"]["containers"][0]["env"] == [uid, {"name": "A", "value": "1"}]
    assert template["spec"]["initContainers"][0]["env"] == [uid]
    assert spec == written


@pytest.mark.parametrize(("written", "sent"), [(None, "OnFailure"), ("Never", "Never")])
def test_restart_policy(written, sent):
    spec = job_spec()
    spec["template"]["spec"]["restartPolicy"] = written
    assert job_of(scaled_job(jobTargetRef=spec))["spec"]["template"]["spec"]["restartPolicy"] == sent


def test_wrong_types_are_left_for_the_api_server():
    pod = {"containers": [{"env": "A=1"}, 3], "initContainers": "none", "restartPolicy": "Never"}
    spec = {"template": {"metadata": {"labels": ["a"], "annotations": "b"}, "spec": pod}}
    assert job_of(scaled_job(jobTargetRef=spec))["spec"] == spec


def test_long_names_give_distinct_labels_that_fit():
    assert label_value("a" * 63) == "a" * 63
    first, second = label_value("a" * 100 + "1"), label_value("a" * 100 + "2")
    assert first != second
    assert len(first) == len(second) == 63


def test_the_pod_is_kept_from_other_autoscalers_unless_its_template_says_otherwise():
    def annotations(**own):
        template = {"metadata": {"annotations": own}, "spec": {"containers": [{"name": "worker"}]}}
        return job_of(scaled_job(jobTargetRef={"template": template}))["spec"]["template"]["metadata"][
            "annotations"
        ]

    evict, disrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
    assert annotations() == {evict: "false", disrupt: "true", "jobtide.dev/protection": f"{evict},{disrupt}"}
    assert annotations(**{"jobtide.dev/protection": "none"}) == {"jobtide.dev/protection": "none"}
    assert annotations(**{evict: "true"}) == {
        evict: "true",
        disrupt: "true",
        "jobtide.dev/protection": disrupt,
    }
