"""`jobtide status` and `jobtide explain`: what the cluster shows of a controller."""
