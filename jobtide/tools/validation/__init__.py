"""Judging manifests without a cluster or a broker, by the rules that `jobtide run` applies."""
