"""The running controller: `jobtide run` and `jobtide relay`."""
