"""The cluster's objects, cut down to records. Any field that has a default may be absent."""
