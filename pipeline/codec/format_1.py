"""The migration from format 1, whose snapshot was the whole store. Its events are as they are today."""

from typing import Any


def migrate_snapshot(store: dict[str, Any]) -> dict[str, Any]:
    """The facts in it. Logs of 0.1.0 lack some of these keys."""
    states, scale_down = store["scaled_jobs"], store.get("scale_down", {})
    jobs = [job for state in states.values() for job in state["jobs"].values()]
    pods = [*(job["pods"] for job in jobs), *store["strays"].values()]
    process = {key: store[key] for key in ("run", "now", "commands", "decisions", "unlisted")}
    facts = {
        "process": process
        | {"pod_watch": store.get("pod_watch", True), "blind": scale_down.get("blind", "")},
        "scaled_jobs": [_with_claims(state) for state in states.values() if state["record"]],
        "jobs": [job["record"] for job in jobs if job["record"]],
        "pods": [pod for each in pods for pod in each.values()],
        "readings": [
            {"scaled_job": uid, "trigger": key, "reading": trigger["reading"]}
            for uid, state in states.items()
            for key, trigger in state["triggers"].items()
            if trigger["reading"]
        ],
        "cluster": scale_down.get("cluster", {}),
    }
    return {"facts": facts}


def _with_claims(state: dict[str, Any]) -> dict[str, Any]:
    """The record, as if it had just been read with a status that is up to date."""
    ledger, record = state["ledger"], state["record"]
    if not ledger["capacity"]:
        return dict(record)
    names = {name.partition("/")[0] for name in ledger["room"] if name not in ledger["guessed"]}
    numbers = sorted(int(end) for name in names if (end := name.rpartition("-")[2]).isdecimal())
    saved = {
        "sequence": state["creation"]["sequence"],
        "unclaimed": [(number, number) for number in numbers],
        "boot_s": ledger["boot_s"],
        "template": ledger["boot_template"],
    }
    return {**record, "saved": record["saved"] | saved}
