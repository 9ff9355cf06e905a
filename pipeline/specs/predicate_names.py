"""The names that `predicates` accepts: today's scheduler plugins, and the predicates that they replaced."""

_FORMER_NAMES = {
    "NodeUnschedulable": ("CheckNodeConditionPredicate", "CheckNodeCondition", "CheckNodeUnschedulable"),
    "NodeName": ("PodFitsHost", "HostName"),
    "NodePorts": ("PodFitsHostPorts",),
    "NodeAffinity": ("PodMatchNodeSelector", "MatchNodeSelector"),
    "NodeResourcesFit": ("PodFitsResources",),
    "VolumeRestrictions": ("NoDiskConflict",),
    "TaintToleration": (
        "PodToleratesNodeTaints",
        "PodToleratesNodeNoExecuteTaints",
        "CheckNodeMemoryPressurePredicate",
        "CheckNodeMemoryPressure",
        "CheckNodeDiskPressurePredicate",
        "CheckNodeDiskPressure",
        "CheckNodePIDPressure",
    ),
    "NodeVolumeLimits": (
        "MaxPDVolumeCountPredicate",
        "MaxCSIVolumeCountPred",
        "MaxEBSVolumeCount",
        "MaxGCEPDVolumeCount",
        "MaxAzureDiskVolumeCount",
        "MaxCinderVolumeCount",
        "EBSLimits",
        "GCEPDLimits",
        "AzureDiskLimits",
    ),
    "VolumeBinding": ("VolumeNodePredicate", "CheckVolumeBinding"),
    "VolumeZone": ("VolumeZonePredicate", "NoVolumeZoneConflict"),
    "InterPodAffinity": ("InterPodAffinityMatches", "MatchInterPodAffinity"),
    "PodTopologySpread": ("EvenPodsSpread",),
}

PLUGINS = tuple(_FORMER_NAMES)

# The plugins that each name stands for. Today's scheduler has nothing for the last three.
PLUGINS_BY_NAME: dict[str, tuple[str, ...]] = {
    **{name: (plugin,) for plugin, former in _FORMER_NAMES.items() for name in (plugin, *former)},
    "GeneralPredicates": ("NodeName", "NodePorts", "NodeAffinity", "NodeResourcesFit"),
    "CheckNodeLabelPresence": (),
    "CheckServiceAffinity": (),
    "checkServiceAffinity": (),
}
