"""What a tab asks to see. The server keeps nothing for a tab, so each request says it all."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt
from pydantic.alias_generators import to_camel

from jobtide.views.web.dashboard.history import Span

Order = Literal["trouble", "waiting", "jobs", "name"]
DecisionKind = Literal["scaling", "trouble", "nodes", "all"]


class Query(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)

    span: Span = "5m"
    chosen: str = ""  # a ScaledJob's key
    focused: str = ""  # another, which must not leave the page while the keyboard is on it
    node: str = ""  # whose decisions to show; it may have been removed
    scaled_jobs_filter: str = ""
    scaled_jobs_order: Order = "trouble"
    scaled_jobs_page: NonNegativeInt = 0
    nodes_filter: str = ""
    nodes_order: Literal["trouble", "name"] = "trouble"
    nodes_page: NonNegativeInt = 0
    decisions_filter: str = ""
    decisions_kind: DecisionKind = "scaling"
    decisions_until: NonNegativeInt | None = None  # a sequence number, while the stream is paused
    decisions_page: NonNegativeInt = 0
