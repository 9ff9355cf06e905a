"""From KEDA's manifests to jobtide's."""
