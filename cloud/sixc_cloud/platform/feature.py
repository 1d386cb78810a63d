"""The entry by which a feature joins the cloud. `app.FEATURES` lists them all."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import sqlalchemy as sa

from sixc_cloud.platform.auth.caller import Role
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.platform.live.events import Live
from sixc_core.data.events import Severity
from sixc_core.protocol.wire import Message
from sixc_core.runtime.workers import Workers

if TYPE_CHECKING:  # child processes import this module, and must not pay for FastAPI
    from fastapi import APIRouter

    from sixc_cloud.platform.cloud import Cloud


class MenuLink(NamedTuple):
    menu: Literal["sections", "settings", "models", "device"]
    position: int
    label: str
    path: str
    """Among a device's tabs, it follows /devices/NAME."""
    role: Role = Role.VIEWER


class Condition(NamedTuple):
    """Something for which the cloud itself keeps an alert open."""

    machine_id: int | None
    """None for the cloud itself."""
    name: str
    """It has a colon, like `disk:filling`, so that no rule can have it."""
    severity: Severity = "warning"
    """If it rises, the alert ends and a new one tells people again."""
    message: str = ""
    """An open alert follows it."""
    advice: str = ""
    after_s: float | None = 0
    """How long it must last. None leaves an alert as it is: there is no telling for now."""
    clock: int | None = None
    """The time on which `after_s` runs, if not the cloud's own."""


Survey = Callable[["Cloud", sa.Connection], Iterable[Condition]]
"""Gives the conditions that hold now. It runs every few seconds, and only reads."""


@dataclass(frozen=True, eq=False)
class Feature:
    file: str
    """Its `__file__`. The folders `templates` and `static` lie beside it."""
    _: KW_ONLY
    routers: Sequence["APIRouter"] = ()
    navigation: Sequence[MenuLink] = ()
    template_globals: Mapping[str, object] = field(default_factory=dict)

    jobs: Mapping[str, Callable[["Cloud", Workers], None]] = field(default_factory=dict)
    """By the name of its thread. Each runs until the workers stop."""
    surveys: Sequence[Survey] = ()
    staged_changes: Sequence[Any] = ()
    """Its `ChangeKind`s, which the feature `staging` moves on."""
    handlers: Mapping[type, Callable[["Context", Row, Any], None]] = field(default_factory=dict)
    """By what has happened to a machine: an event from it, its `wire.Site`, or one of `machines.events`."""

    desired: Mapping[str, Callable[[sa.Connection, int], Mapping[str, Any]]] = field(default_factory=dict)
    """By field of `wire.Desired`. Given a gateway's id, each gives the values at its site by machine key."""
    orders: Sequence[Callable[[sa.Connection, int, int], Iterable[Message]]] = ()
    """Each gives other messages for a site, given its gateway's id and the time."""
    overrides: Sequence[Callable[[sa.Connection, int, list[Message]], list[Message]]] = ()
    """Each changes what all the features together want of a site."""
    withheld: Callable[[sa.Connection], Mapping[int, str]] | None = None
    """By id, the devices from which it keeps all changes for now: why, and where to go."""
    read_file: Callable[[sa.Connection, str, int, int], bytes] | None = None
    """A piece of a file that the desired state names, by its digest, offset and size."""

    deadlines: Sequence[Deadline] = ()
    dates: Sequence[sa.Column[Any]] = ()
    """Stored times at which something happened. They move if the clock turns out to have been ahead."""


@dataclass(frozen=True)
class Context:
    """A write transaction that the features' handlers take part in."""

    connection: sa.Connection
    features: Sequence[Feature]
    live: Live
    now: int
    estimated: bool = False
    """The machine did not know the time of the event at hand."""
    after_commit: list[Callable[[], object]] = field(default_factory=list)

    def dispatch(self, machine: Row, event: object) -> None:
        for feature in self.features:
            if handler := feature.handlers.get(type(event)):
                handler(self, machine, event)

    def publish(self, kind: str, device: str | None, content: object) -> None:
        """To open pages, once the commit has made it true."""
        self.after_commit.append(partial(self.live.publish, kind, device, content))


@contextmanager
def transaction(
    database: Database, features: Sequence[Feature], live: Live, now: Callable[[], int], *scopes: str
) -> Iterator[Context]:
    with database.write(*scopes) as connection:
        yield (context := Context(connection, features, live, now()))
    for action in context.after_commit:
        action()
