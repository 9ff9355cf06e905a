"""Claims, volumes and their classes, and a pod's use of them."""

from jobtide.connectors.kubernetes.nodes.decode.values import NOTHING, expressions, node_selector, seconds
from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.records.nodes.facts import ZONE_LABELS, Attachment, Claim, StorageClass, Volume
from jobtide.pipeline.records.nodes.pod import Disk, Storage
from jobtide.pipeline.records.nodes.selectors import Requirement

# The volume types that CSI has taken over: the field that names one, its old provisioner, and its driver.
_MIGRATED = {
    "awsElasticBlockStore": ("volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "gcePersistentDisk": ("pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "azureDisk": ("diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
}
_DRIVERS = {provisioner: driver for _, provisioner, driver in _MIGRATED.values()} | {
    "kubernetes.io/no-provisioner": ""
}
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


def decode_storage(namespace: str, volumes: list[Object]) -> Storage | None:
    claims, ephemeral, disks = [], [], []
    for volume in volumes:
        if claim := volume.get("persistentVolumeClaim"):
            claims.append(f"{namespace}/{claim['claimName']}")
        elif template := volume.get("ephemeral"):
            spec = (template.get("volumeClaimTemplate") or NOTHING).get("spec") or NOTHING
            ephemeral.append(spec.get("storageClassName"))
        elif "projected" not in volume and (disk := _disk(volume)):
            disks.append(disk)
    if claims or ephemeral or disks:
        return Storage(tuple(dict.fromkeys(claims)), tuple(ephemeral), tuple(disks))
    return None


def _disk(volume: Object) -> Disk | None:
    for kind, (name_field, _, driver) in _MIGRATED.items():
        if source := volume.get(kind):
            read_only = kind != "awsElasticBlockStore" and bool(source.get("readOnly"))
            return Disk(f"{kind}/{source.get(name_field)}", driver, read_only)
    if source := volume.get("iscsi"):
        return Disk(f"iscsi/{source.get('iqn')}", "", bool(source.get("readOnly")))
    if source := volume.get("rbd"):
        image = f"{source.get('pool') or 'rbd'}/{source.get('image')}"
        return Disk(f"rbd/{image}", "", bool(source.get("readOnly")))
    return None


def decode_claim(manifest: Object) -> Claim:
    metadata, spec = manifest["metadata"], manifest.get("spec") or NOTHING
    annotations = metadata.get("annotations") or NOTHING
    lost = (manifest.get("status") or NOTHING).get("phase") == "Lost"
    return Claim(
        volume=spec.get("volumeName") or "",
        storage_class=annotations.get(
            "volume.beta.kubernetes.io/storage-class", spec.get("storageClassName")
        ),
        selected_node=annotations.get("volume.kubernetes.io/selected-node") or "",
        usable=not lost and not metadata.get("deletionTimestamp"),
        single_pod="ReadWriteOncePod" in (spec.get("accessModes") or ()),
    )


def decode_volume(manifest: Object) -> Volume:
    spec, labels = manifest.get("spec") or NOTHING, manifest["metadata"].get("labels") or NOTHING
    csi, disk = spec.get("csi") or NOTHING, _disk(spec) or Disk("", "", False)
    return Volume(
        # The scheduler gives these terms a node's labels, but not its name.
        node_terms=node_selector((spec.get("nodeAffinity") or NOTHING).get("required"), with_fields=False),
        zones=tuple(
            Requirement(key, "In", tuple(labels[key].split("__"))) for key in ZONE_LABELS if labels.get(key)
        ),
        driver=csi.get("driver") or disk.driver,
        handle=csi.get("volumeHandle") or disk.id,
    )


def decode_attachment(manifest: Object) -> Attachment:
    """It exists from before the volume is attached until after it is detached."""
    spec = manifest.get("spec") or NOTHING
    source = spec.get("source") or NOTHING
    inline = decode_volume({"metadata": NOTHING, "spec": source.get("inlineVolumeSpec")})
    volume = source.get("persistentVolumeName") or inline.handle or manifest["metadata"]["name"]
    return Attachment(spec.get("nodeName") or "", volume)


def decode_storage_class(manifest: Object) -> StorageClass:
    metadata, provisioner = manifest["metadata"], manifest.get("provisioner") or ""
    annotations = metadata.get("annotations") or NOTHING
    terms = [
        expressions(each.get("matchLabelExpressions")) for each in manifest.get("allowedTopologies") or ()
    ]
    is_default = any(annotations.get(key) == "true" for key in _DEFAULT_CLASS)
    return StorageClass(
        driver=_DRIVERS.get(provisioner, provisioner),
        waits_for_pod=manifest.get("volumeBindingMode") == "WaitForFirstConsumer",
        node_terms=tuple(term for term in terms if term) if terms else None,
        default_since=seconds(metadata.get("creationTimestamp")) if is_default else None,
    )


def decode_volume_limits(csi_node: Object) -> dict[str, int] | None:
    drivers = (csi_node.get("spec") or NOTHING).get("drivers") or ()
    counts = {each["name"]: (each.get("allocatable") or NOTHING).get("count") for each in drivers}
    return {driver: count for driver, count in counts.items() if count is not None} or None
