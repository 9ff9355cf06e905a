"""`jobtide plan` beside the real kube-scheduler."""
