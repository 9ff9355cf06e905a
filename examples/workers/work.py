"""Stands in for your own work."""

import json
import time


def work(body: bytes) -> None:
    """Raises on a message that isn't one of publish.py's, which fails the Job."""
    task = json.loads(body)
    print(f"working on {task['id']}")
    time.sleep(task.get("seconds", 0))
    print(f"finished {task['id']}")
