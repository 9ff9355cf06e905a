"""Quantities, and what a pod requests in all."""

import pytest

from jobtide.connectors.kubernetes.nodes.decode.pods import decode_needs
from jobtide.connectors.kubernetes.nodes.decode.values import in_units, thousandths


def container(cpu, name="main", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def cpu_of(spec, status=None):
    return dict(decode_needs(spec, status or {}).requests)["cpu"]


@pytest.mark.parametrize(
    ("quantity", "units"),
    [
        ("1.", 1),
        (".5Ki", 512),
        ("1E", 10**18),
        ("1E3", 1000),
        ("100m", 1),
        ("1n", 1),
        (2.0, 2),
        ("9e99", 2**62),
    ],
)
def test_a_quantity(quantity, units):
    assert in_units("memory", thousandths(quantity)) == units


def test_sidecars_init_containers_and_overhead_add_up():
    inits = [
        container("200m", restartPolicy="Always"),
        container("1"),
        container("100m", restartPolicy="Always"),
    ]
    assert (
        cpu_of({"containers": [container("500m")], "initContainers": inits, "overhead": {"cpu": "50m"}})
        == 1250
    )


@pytest.mark.parametrize(
    ("wanted", "reason", "counted"), [("1", "", 2000), ("3", "Deferred", 3000), ("3", "Infeasible", 2000)]
)
def test_a_pod_that_is_being_resized(wanted, reason, counted):
    status = {
        "containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "2"}}],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert cpu_of({"containers": [container(wanted)]}, status) == counted


def test_a_template_on_the_host_network_takes_its_container_ports():
    spec = {"hostNetwork": True, "containers": [{"ports": [{"containerPort": 53, "protocol": "UDP"}]}]}
    assert [(port.number, port.protocol) for port in decode_needs(spec, {}).ports] == [(53, "UDP")]
