"""`jobtide demo`, on a terminal and with the dashboard."""
