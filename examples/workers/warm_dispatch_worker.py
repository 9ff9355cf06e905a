"""Loads its model, says that it is ready, and waits for jobtide to give it a message.

It never exits with 0 before it has done the work: jobtide deletes the warm Jobs that it doesn't need.
"""

import sys
import time
from pathlib import Path

from work import work

payload, ready = map(Path, sys.argv[1:])
# Load your model here.
ready.touch()  # for the readiness probe
while not payload.exists():
    time.sleep(0.02)
work(payload.read_bytes())
