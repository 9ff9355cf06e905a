"""`jobtide demo --dashboard`: a simulated cluster that never stops, in real time, on the real engine."""
