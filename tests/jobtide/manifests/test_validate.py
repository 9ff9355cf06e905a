from pathlib import Path

import pytest

from tests.jobtide.manifests.samples import (
    BY_REFERENCE,
    HOST,
    HOSTLESS,
    KAFKA,
    KEDA,
    OURS,
    authentication,
    edit,
    from_secret,
    keys,
    secret,
    with_spec,
)

EXAMPLES = Path(__file__).parents[3] / "examples"
TRIGGER = "spec.triggers[0]"
POD = "spec.jobTargetRef.template.spec"
FROM_ENV = edit(KEDA, HOST, "hostFromEnv: GRAIN")


def in_job(text, line):
    return edit(text, "    template:\n", f"    {line}\n    template:\n")


def in_pod(text, line):
    return edit(text, "        containers:\n", f"        {line}\n        containers:\n")


@pytest.mark.parametrize(
    "text",
    [
        KEDA,
        OURS,
        KAFKA + "        version: 2.8.0\n",
        edit(FROM_ENV, '"3"', "amqp://broker.invalid"),
        with_spec(KEDA, "rollout: {strategy: default}", "minReplicaCount:", "pollingInterval: 5.0"),
        HOSTLESS + BY_REFERENCE + keys("host") + secret("{host: 'amqps://broker.invalid'}"),
        with_spec(in_job(OURS, "parallelism: 30"), "parallelismMode: fit"),
        in_pod(KEDA, "overhead: {cpu: 0.5, memory: 1Gi}"),
        *(each for each in sorted(EXAMPLES.glob("*.yaml")) if "jobtide.dev/v" in each.read_text()),
    ],
)
def test_what_runs_is_valid_and_silent(cli, text):
    result = cli("validate", text)
    assert (result.code, result.err) == (0, "")
    assert ": valid: " in result.out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (edit(KEDA, '"2"', "0"), f"22: error: {TRIGGER}.metadata.value: must be greater than 0"),
        (
            edit(KEDA, "Count: 8", "Count: -1"),
            "6: error: spec.maxReplicaCount: must be greater than or equal to 1",
        ),
        (
            edit(KEDA, "Count: 8", "Count: '8'"),
            "6: error: spec.maxReplicaCount: must be a whole number, without",
        ),
        (edit(KEDA, "amqp://", ""), f"19: error: {TRIGGER}.metadata.host: must "),
        (edit(KEDA, "hunter2", "hunter2/x"), f"19: error: {TRIGGER}.metadata.host: must be a URL such as"),
        (edit(KEDA, HOST, "host: BROKER"), "hostFromEnv"),
        (HOSTLESS, f"18: error: {TRIGGER}.metadata.host: required"),
        (FROM_ENV, f"19: error: {TRIGGER}.metadata.hostFromEnv: host must start with amqp://"),
        (
            edit(KEDA, HOST, "hostFromEnv: URL"),
            f"19: error: {TRIGGER}.metadata.hostFromEnv: container 'grinder'",
        ),
        (with_spec(FROM_ENV, "envSourceContainerName: x"), "6: error: spec.envSourceContainerName: "),
        (
            KEDA + "        useRegex: true\n",
            f"23: error: {TRIGGER}.metadata.useRegex: useRegex needs the manag",
        ),
        (edit(KEDA, "rabbitmq", "mysql"), f"17: error: {TRIGGER}.type: 'mysql' is not one of: "),
        (
            KAFKA + "        sasl: plaintext\n",
            f"22: error: {TRIGGER}.metadata.sasl: sasl plaintext needs username",
        ),
        (KAFKA + "        sasl: gssapi\n", "(Kerberos) is not supported"),
        (edit(OURS, '"3"', "3"), f"15: error: {POD}.containers[0].env[0].value: must be text"),
        (
            in_pod(KEDA, "restartPolicy: Always"),
            f"10: error: {POD}.restartPolicy: must be Never or OnFailure",
        ),
        (in_pod(KEDA, "restartPolicy: never"), f"10: error: {POD}.restartPolicy: must be spelt Never"),
        (in_pod(KEDA, "volumes: {name: a}"), f"10: error: {POD}.volumes: must be a list"),
        (edit(KEDA, "- name: grinder", "- tty: true"), f"11: error: {POD}.containers[0].name: required"),
        (edit(KEDA, "image: ", "workingDir: "), f"11: error: {POD}.containers[0].image: required"),
        (edit(KEDA, "name: mill", "name: Mill"), "4: error: metadata.name: must be up to 253 lower-case"),
        (
            edit(KEDA, "keda.sh", "keda.k8s.io"),
            "1: error: apiVersion: must be jobtide.dev/v1alpha1 or keda.sh",
        ),
        (
            edit(KEDA, "ScaledJob", "Scaledjob"),
            "2: error: kind: KEDA has no such kind; did you mean ScaledJob?",
        ),
        (edit(OURS, "ScaledJob", "Job"), "2: error: kind: must be one of: "),
        (KEDA.partition("spec:")[0], "1: error: spec: required"),
        (with_spec(OURS, "dispatch: {deadLetter: sacks}"), "6: error: spec.dispatch.deadLetter: must not be"),
        (
            edit(HOSTLESS, "keda.sh", "jobtide.dev")
            + f"      {from_secret('host')}\n"
            + secret("{host: hunter2}"),
            f"22: error: {TRIGGER}.secretTargetRef[0]: host must start with",
        ),
        (
            KAFKA + BY_REFERENCE + keys("sasl") + secret("{sasl: hunter2}"),
            f"22: error: {TRIGGER}.authenticationRef: sasl must be one of none, plaintext",
        ),
    ],
)
def test_an_error_is_one_line_with_file_line_field_and_fix(cli, text, expected):
    result = cli("validate", text)
    (line,) = result.err.splitlines()
    assert (result.code, result.out) == (1, "")
    assert line.startswith("1.yaml:")
    assert expected in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (KAFKA + "        lagTreshold: '1'\n", "22: warning: spec.triggers[0].metadata.lagTreshold: "),
        (KAFKA + "        lagTreshold: '1'\n", "did you mean lagThreshold?"),
        (KEDA + "        password: hunter2\n", "password: ignored in metadata; put the value in a Secret"),
        (KEDA + "        hunter2@broker: x\n", "metadata.<not a name>: "),
        (with_spec(KEDA, "maxReplicas: 8"), "6: warning: spec.maxReplicas: no such field"),
        (with_spec(KEDA, "claimTimeout: 1m"), "6: warning: spec.claimTimeout: keda.sh has no such field"),
        (in_pod(KEDA, "backoffLimit: 1"), "move it up, to spec.jobTargetRef"),
        (KEDA + "        mode: QueueLength\n", f"23: warning: {TRIGGER}.metadata.mode: given twice"),
        (edit(KEDA, '"sacks"', "no"), "queueName: kubectl reads this as a boolean"),
        (edit(KEDA, '"sacks"', "010"), "queueName: kubectl reads this as a number"),
        (
            HOSTLESS + BY_REFERENCE,
            f"22: warning: {TRIGGER}.authenticationRef: TriggerAuthentication 'keys' isn't",
        ),
        (KAFKA + "        sasl: plaintext\n" + BY_REFERENCE, "'keys' isn't in the file"),
        (
            HOSTLESS + "        useRegex: true\n" + BY_REFERENCE + keys("host"),
            "Secret 'vault' isn't in the file",
        ),
        (edit(FROM_ENV, 'value: "3"', "valueFrom: {secretKeyRef: {name: a, key: b}}"), "Secret 'a' isn't in"),
        (with_spec(in_job(OURS, "activeDeadlineSeconds: 60"), "minReplicaCount: 1"), "use workDeadline"),
        (in_job(KEDA, "parallelism: 30"), "8: warning: spec.jobTargetRef.parallelism: "),
        (in_job(KEDA, "parallelism: 30"), "up to 240 pods"),
        (with_spec(KEDA, "scalingStrategy: {strategy: custom}"), "custom acts as default"),
        (authentication("{podIdentity: {provider: gcp}}"), "spec.podIdentity: jobtide can't read this"),
    ],
)
def test_a_warning_leaves_the_file_valid(cli, text, expected):
    result = cli("validate", text)
    (line,) = result.err.splitlines()
    assert (result.code, result.lines("warning")) == (0, [line])
    assert expected in line
    assert "hunter2" not in line


def test_every_error_of_every_file_is_reported(cli):
    rabbitmq = edit(edit(edit(KEDA, "Count: 8", "Count: 0"), '"2"', "lots"), "amqp:", "ftp:")
    kafka = (
        edit(KAFKA, ":9092", ":port") + "        tls: 'true'\n        sasl: PLAIN\n        lagThreshold: 0\n"
    )
    conflicts = with_spec(OURS, "claimTimeout: 5", "dispatch: {}", "parallelismMode: fit")
    result = cli("validate", f"{rabbitmq}---\n{kafka}", b"\xff\x00", conflicts, KEDA)
    places = [line.partition(": ")[0] for line in result.lines("error")]
    assert places == [*(f"1.yaml:{line}" for line in (6, 19, 22, 42, 45, 46, 47)), "3.yaml:6", "3.yaml:8"]
    assert "jobtide: 2.yaml: not YAML" in result.err
    assert (result.code, result.out) == (2, "4.yaml: valid: 1 ScaledJob\n")


def test_a_provider_that_is_not_served_is_an_error_once_a_scaled_job_names_it(cli):
    result = cli("validate", KEDA + BY_REFERENCE, authentication("{hashiCorpVault: {address: a}}"))
    (line,) = result.lines("error")
    assert line.startswith(f"1.yaml:23: error: {TRIGGER}.authenticationRef: ")
    assert "hashiCorpVault is not supported" in line


@pytest.mark.parametrize("junk", ["[]", "{}", "[[]]", "[{}]", "[null]", "x", "1.5", "true", "null"])
def test_no_field_of_any_shape_gives_a_traceback(cli, junk):
    text = (
        edit(FROM_ENV, '"3"', "amqp://broker.invalid") + BY_REFERENCE + keys("tls") + secret("{tls: disable}")
    )
    lines = text.splitlines()
    for at, line in enumerate(lines):
        key, colon, _ = line.partition(":")
        depth = len(line) - len(line.lstrip(" -"))
        end = next((i for i in range(at + 1, len(lines)) if not lines[i].startswith(" " * (depth + 1))), None)
        if colon:
            broken = [*lines[:at], f"{key}: {junk}", *(lines[end:] if end else [])]
            assert cli("migrate", "\n".join(broken)).code in (0, 1)


def policy(*lines):
    head = "apiVersion: jobtide.dev/v1alpha1\nkind: ScaleDownPolicy\nmetadata: {name: spot}\nspec:\n"
    return head + "".join(f"  {line}\n" for line in lines)


def test_a_scale_down_policy_is_judged_too(cli):
    good = policy("utilizationThreshold: 1.0", "predicates: [{name: CheckServiceAffinity}]")
    bad = policy("nodeSelecter: {}", "unneededTime: 10", "predicates: [{name: Nonsense, order: -1}]")
    result = cli("validate", good, bad)
    assert (result.code, result.out) == (1, "1.yaml: valid: 1 ScaleDownPolicy\n")
    assert [line.split(": ")[:3] for line in result.err.splitlines()] == [
        ["1.yaml:6", "warning", "spec.predicates[0].name"],
        ["2.yaml:5", "error", "spec.nodeSelecter"],
        ["2.yaml:6", "error", "spec.unneededTime"],
        ["2.yaml:7", "error", "spec.predicates[0].name"],
        ["2.yaml:7", "error", "spec.predicates[0].order"],
    ]
