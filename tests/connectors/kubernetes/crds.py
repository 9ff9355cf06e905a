"""jobtide's CRDs on a test cluster."""

from functools import cache

import yaml

from jobtide.pipeline.specs.crd import crds
from tests.servers.kubernetes import Cluster


@cache
def install_crds(cluster: Cluster) -> None:
    """Once for each cluster."""
    install(cluster, crds())


def install(cluster: Cluster, definitions: list[dict]) -> None:
    """Apply them as a user would, and block until they are served."""
    cluster.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(definitions))
    for definition in definitions:
        # `kubectl wait` for a condition fails outright while a new CRD has no conditions yet.
        established = '--for=jsonpath={.status.conditions[?(@.type=="Established")].status}=True'
        cluster.kubectl("wait", established, "--timeout=60s", f"crd/{definition['metadata']['name']}")
