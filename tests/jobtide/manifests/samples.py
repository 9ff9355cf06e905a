HOST = "host: amqp://mill:hunter2@broker.invalid"

KEDA = f"""\
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: mill
spec:
  maxReplicaCount: 8
  jobTargetRef:
    template:
      spec:
        containers:
          - name: grinder
            image: registry.invalid/grinder:1
            env:
              - name: GRAIN
                value: "3"
  triggers:
    - type: rabbitmq
      metadata:
        {HOST}
        queueName: "sacks"
        mode: QueueLength
        value: "2"
"""
OURS = KEDA.replace("keda.sh", "jobtide.dev")
KAFKA = (
    KEDA.partition("    - type")[0]
    + """\
    - type: kafka
      metadata:
        bootstrapServers: broker.invalid:9092
        consumerGroup: grinders
        topic: sacks
"""
)
BY_REFERENCE = "      authenticationRef: {name: keys}\n"
HOSTLESS = KEDA.replace(f"        {HOST}\n", "")


def edit(text, old, new):
    assert old in text
    return text.replace(old, new)


def with_spec(text, *lines):
    return edit(text, "  maxReplicaCount: 8\n", "".join(f"  {line}\n" for line in lines))


def authentication(spec, kind="TriggerAuthentication"):
    return f"---\napiVersion: keda.sh/v1alpha1\nkind: {kind}\nmetadata: {{name: keys}}\nspec: {spec}\n"


def secret(data):
    return f"---\napiVersion: v1\nkind: Secret\nmetadata: {{name: vault}}\nstringData: {data}\n"


def from_secret(*parameters):
    refs = ", ".join(f"{{parameter: {each}, name: vault, key: {each}}}" for each in parameters)
    return f"secretTargetRef: [{refs}]"


def keys(*parameters):
    return authentication(f"{{{from_secret(*parameters)}}}")
