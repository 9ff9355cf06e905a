"""The cluster as scale-down sees it. A record's dicts are never changed once it is made."""
