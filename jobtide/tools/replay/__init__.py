"""`jobtide replay`."""
