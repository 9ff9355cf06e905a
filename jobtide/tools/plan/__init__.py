"""`jobtide plan`: a cluster from a dump or from the API server, for one round."""
