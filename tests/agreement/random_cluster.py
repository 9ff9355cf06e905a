"""A small seeded cluster that mixes every predicate, around one pod whose node is to go.

Many of them share one API server. So each has namespaces and topology keys of its own, and its pod
selects only its own nodes: other clusters' nodes are then neither destinations nor domains.
"""

from random import Random

from jobtide.connectors.kubernetes.nodes.decode.pods import REQUIRED

ZONE = "topology.kubernetes.io/zone"
RUN_LABEL = "agreement"
_APPS = ("a", "b", "c")


def cordoned(spec):
    """With the taint that the node controller would add, which doesn't run here."""
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    return {"unschedulable": True, "taints": [*spec.get("taints", ()), taint]}


class RandomCluster:
    def __init__(self, seed: int, namespaces: tuple[str, str], run: str) -> None:
        self.name = f"{run}-{seed}"
        self.objects = []  # in the order to create them
        self._random, self._namespaces, self._run = Random(seed), namespaces, run
        self._keys = (f"host-{self.name}", f"rack-{self.name}")
        self._driver = f"csi-{self.name}.example"
        self._claims = []
        random = self._random
        # A few features at a time, or nearly every pod would fit nowhere.
        features = (
            "resources",
            "taints",
            "labels",
            "ports",
            "affinity",
            "anti",
            "spread",
            "volumes",
            "disks",
        )
        self._features = random.sample(features, random.randint(1, 3))
        self.nodes = [f"{self.name}-{index}" for index in range(random.randint(2, 4))]
        for name in self.nodes:
            self._add_node(name)
        self.moving = self._pod("moving", self.nodes[0], is_moving=True)
        for index in range(random.randint(1, 5)):
            self._add(self._pod(f"other{index}", random.choice(self.nodes[1:]), is_moving=False))

    def _has(self, feature, chance=1.0):
        return feature in self._features and self._random.random() < chance

    def _object(self, api_version, kind, name, namespace=None, labels=(), **body):
        metadata = {"name": name, "labels": {RUN_LABEL: self._run, **dict(labels)}}
        metadata |= {"namespace": namespace} if namespace else {}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

    def _add(self, manifest):
        self.objects.append(manifest)
        return manifest

    def _add_node(self, name):
        random, (host, rack) = self._random, self._keys
        labels = {"cluster": self.name, host: name, "size": random.choice(["1", "5", "10", "big"])}
        for key, values in ((rack, "xy"), (ZONE, "pq"), ("disk", ["ssd", "hdd"])):
            if random.random() < 0.85:
                labels[key] = random.choice(values)
        spec = {}
        if self._has("taints", 0.7):
            effect = random.choice(["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"])
            spec["taints"] = [{"key": random.choice("kl"), "value": random.choice("vw"), "effect": effect}]
        if name != self.nodes[0] and self._has("taints", 0.25):
            spec = cordoned(spec) if random.random() < 0.7 else spec | {"unschedulable": True}
        room = {
            "cpu": "64",
            "memory": "64Gi",
            "pods": "110",
            "ephemeral-storage": "1Ti",
            "example.com/fpga": "9",
        }
        if "resources" in self._features and name != self.nodes[0]:
            room |= {
                "cpu": random.choice(["1250m", "2", "3"]),
                "memory": random.choice(["1G", "1Gi", "3e9"]),
                "pods": random.choice(["1", "3", "110"]),
                "example.com/fpga": random.choice("0122"),
            }
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        self._add(self._object("v1", "Node", name, labels=labels, spec=spec, status=status))
        if self._has("volumes", 0.7):
            driver = {"name": self._driver, "nodeID": name, "allocatable": {"count": random.randint(0, 2)}}
            self._add(self._object("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]}))

    def _pod(self, name, node, *, is_moving):
        random = self._random
        namespace = self._namespaces[0 if is_moving or random.random() < 0.75 else 1]
        spec = {"nodeName": node, "containers": [self._container("main")]}
        if self._has("resources", 0.5) or self._has("ports", 0.3):
            inits = [
                self._container(f"init{index}", with_ports=index == 0)
                for index in range(random.randint(1, 3))
            ]
            for container in inits:
                container |= random.choice([{}, {"restartPolicy": "Always"}])
            spec["containers"][0].pop("ports", None)
            spec["initContainers"] = inits
        if self._has("resources", 0.25):
            spec["runtimeClassName"] = self._run
        elif self._has("resources", 0.15):
            spec["resources"] = {"requests": {"cpu": "2"}}
        spec["affinity"] = {}
        if self._has("anti", 0.6 if is_moving else 0.4):
            spec["affinity"]["podAntiAffinity"] = {
                REQUIRED: [self._term() for _ in range(random.randint(1, 2))]
            }
        spec["volumes"] = [*self._disks(), *self._volumes(name, namespace, is_moving)]
        if is_moving:
            self._add_own_rules(spec)
        labels = {"cluster": self.name, "app": random.choice(_APPS), "version": random.choice("12")}
        return self._object("v1", "Pod", f"{self.name}-{name}", namespace, labels, spec=spec)

    def _container(self, name, *, with_ports=True):
        random, container = self._random, {"name": name, "image": "app"}
        if self._has("resources"):
            amounts = {
                "cpu": random.choice(["100m", "0.25", "500m"]),
                "memory": random.choice(["100Mi", "500M"]),
            }
            container["resources"] = {random.choice(["requests", "limits"]): amounts}
            if random.random() < 0.2:
                container["resources"] = {"limits": {"example.com/fpga": "1"}}
        if with_ports and self._has("ports", 0.9):
            port = {"containerPort": 80, "hostPort": random.choice([80, 80, 80, 81])}
            address = random.choice([{}, {}, {"hostIP": "192.0.2.1"}, {"hostIP": "192.0.2.2"}])
            container["ports"] = [port | address | random.choice([{}, {}, {}, {"protocol": "UDP"}])]
        return container

    def _selector(self):
        random = self._random
        expression = random.choice(
            [
                {"key": "app", "operator": "In", "values": random.sample(_APPS, random.randint(1, 2))},
                {"key": "app", "operator": "NotIn", "values": [random.choice(_APPS)]},
                {"key": "app", "operator": "Exists"},
            ]
        )
        return {"matchLabels": {"cluster": self.name}, "matchExpressions": [expression]}

    def _term(self):
        random = self._random
        other = {"matchLabels": {"kubernetes.io/metadata.name": self._namespaces[1]}}
        scope = [
            {},
            {},
            {"namespaces": list(self._namespaces)},
            {"namespaceSelector": {}},
            {"namespaceSelector": other},
        ]
        keys = [{}, {}, {}, {"matchLabelKeys": ["version"]}, {"mismatchLabelKeys": ["version"]}]
        term = {"topologyKey": random.choice(self._keys), "labelSelector": self._selector()}
        return term | random.choice(scope) | random.choice(keys)

    def _node_term(self):
        random = self._random
        if random.random() < 0.2:
            operator = random.choice(["In", "NotIn"])
            return {
                "matchFields": [
                    {"key": "metadata.name", "operator": operator, "values": [random.choice(self.nodes)]}
                ]
            }
        choices = [
            {"key": "disk", "operator": random.choice(["In", "NotIn"]), "values": ["ssd"]},
            {"key": ZONE, "operator": random.choice(["Exists", "DoesNotExist"])},
            {"key": "size", "operator": random.choice(["Gt", "Lt"]), "values": ["5"]},
        ]
        return {"matchExpressions": random.sample(choices, random.randint(1, 2))}

    def _add_own_rules(self, spec):
        random = self._random
        spec["nodeSelector"] = {"cluster": self.name} | ({"disk": "ssd"} if self._has("labels", 0.3) else {})
        if self._has("labels", 0.9):
            terms = [self._node_term() for _ in range(random.randint(1, 2))]
            spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if self._has("taints"):
            choices = [
                {"key": "k", "operator": "Exists"},
                {"key": "l", "value": "v"},
                {"key": "l", "value": "w", "effect": "NoSchedule"},
                {"operator": "Exists", "effect": "NoExecute"},
                {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
            ]
            spec["tolerations"] = random.sample(choices, random.randint(0, 2))
        if self._has("affinity"):
            spec["affinity"]["podAffinity"] = {
                REQUIRED: [self._term() for _ in range(random.choice([1, 1, 2]))]
            }
        if self._has("spread"):
            spec["topologySpreadConstraints"] = [
                {
                    "topologyKey": key,
                    "maxSkew": random.choice([1, 1, 2]),
                    "whenUnsatisfiable": "DoNotSchedule",
                }
                | {"labelSelector": self._selector()}
                | random.choice([{}, {"nodeTaintsPolicy": "Honor"}])
                | random.choice([{}, {}, {"nodeAffinityPolicy": "Ignore"}, {"minDomains": 3}])
                | random.choice([{}, {}, {}, {"matchLabelKeys": ["version"]}])
                for key in random.sample(self._keys, random.randint(1, 2))
            ]

    def _disks(self):
        if self._has("disks", 0.8):
            source = {
                "targetPortal": "192.0.2.1",
                "iqn": "iqn.2026-01.example:" + self._random.choice("aab"),
                "lun": 0,
            }
            yield {"name": "disk", "iscsi": source | {"readOnly": self._random.random() < 0.5}}

    def _volumes(self, pod, namespace, is_moving):
        random = self._random
        for index in range(
            random.choice([1, 1, 2]) if self._has("volumes", 1.0 if is_moving else 0.6) else 0
        ):
            shared = [name for space, name in self._claims if space == namespace]
            if is_moving and random.random() < 0.3:
                yield {
                    "name": f"v{index}",
                    "ephemeral": {"volumeClaimTemplate": {"spec": self._new_volume(index)}},
                }
                continue
            if is_moving or not shared or random.random() < 0.7:
                shared = [self._add_claim(f"{self.name}-{pod}-{index}", namespace)]
            yield {"name": f"v{index}", "persistentVolumeClaim": {"claimName": random.choice(shared)}}

    def _new_volume(self, index):
        name, zone = f"{self.name}-{index}", self._random.choice("pq")
        places = self._random.choice([[], [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}]])
        body = {
            "provisioner": self._driver,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": places,
        }
        self._add(self._object("storage.k8s.io/v1", "StorageClass", name, **body))
        return {
            "storageClassName": name,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        }

    def _add_claim(self, name, namespace):
        random = self._random
        modes = [random.choice(["ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod"])]
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": modes,
            "csi": {"driver": self._driver, "volumeHandle": name},
        }
        if random.random() < 0.3:
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [self._node_term()]}}
        zone_label = random.choice([ZONE, "failure-domain.beta.kubernetes.io/zone"])
        labels = {zone_label: random.choice(["p", "q", "p__q"])} if random.random() < 0.4 else {}
        self._add(self._object("v1", "PersistentVolume", name, labels=labels, spec=spec))
        claim = {"accessModes": modes, "volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
        made = self._add(self._object("v1", "PersistentVolumeClaim", name, namespace, spec=claim))
        made["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        self._claims.append((namespace, name))
        return name
