"""What `salad watch` keeps between runs, in the workspace's `watch.json`. It holds no URL or key."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from salad.hockey import calendar
from salad.utils.workspace import DocumentSchema, Workspace, read_document, write_document

STATE_FILE = "watch.json"


class Message(BaseModel):
    """A notification, and its progress through the outbox."""

    title: str
    body: str
    severity: Literal["info", "warning", "failure"] = "info"
    created_utc: AwareDatetime = Field(default_factory=lambda: calendar.now())
    delivered_to: list[str] = Field(default_factory=list)
    """The digest of each URL that has accepted it."""


class TaskState(BaseModel):
    """The outcome of a task's last attempt."""

    attempted_utc: AwareDatetime | None = None
    failures: dict[str, str] = Field(default_factory=dict)
    """The error message of each part that failed."""


class WatchState(DocumentSchema):
    """The contents of `STATE_FILE`. A message and the events that it reports are saved in one atomic write."""

    first_run_utc: AwareDatetime
    tasks: dict[str, TaskState] = Field(default_factory=dict)
    inputs_changed_utc: AwareDatetime | None = None
    """When news last changed or a source recovered, which makes earlier forecasts out of date."""
    purchases: list[AwareDatetime] = Field(default_factory=list)
    """The times of today's paid requests to The Odds API."""
    outbox: list[Message] = Field(default_factory=list)
    reported_events: dict[str, AwareDatetime] = Field(default_factory=dict)
    """The key of each event that a message has reported, with the time from which the key's retention counts."""
    reported_failures: list[str] = Field(default_factory=list)
    destinations: list[str] = Field(default_factory=list)
    """The digests of the URLs of the last run."""

    @classmethod
    def load(cls, workspace: Workspace) -> WatchState:
        """Return the state of `workspace`, or a new one that starts now."""
        path = workspace.root / STATE_FILE
        if not path.exists():
            return cls(first_run_utc=calendar.now())
        return cls.model_validate(read_document(path, cls))

    def save(self, workspace: Workspace) -> None:
        """Write the state to `workspace` atomically."""
        write_document(workspace.root / STATE_FILE, self.model_dump(mode="json"), self.newest_format)
