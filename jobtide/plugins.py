"""Custom stages, from the entry-point group `jobtide.stages`."""

from importlib.metadata import entry_points

from jobtide.errors import InputError
from jobtide.pipeline.stage import Stage

GROUP = "jobtide.stages"


def installed_stages() -> dict[str, Stage]:
    """By name, in the order of their names, which is the order that they run in."""
    stages = {}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            stage = entry.load()
            stages[entry.name] = stage() if isinstance(stage, type) else stage
        except Exception as error:
            raise InputError(f"the stage {entry.name} ({entry.value}) can't be loaded: {error!r}") from None
        if not callable(stages[entry.name]):
            raise InputError(f"the stage {entry.name} ({entry.value}) must be a function that takes a Turn")
    return stages
