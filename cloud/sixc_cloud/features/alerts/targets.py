"""Where notifications go. A target's URL holds its password or token, so it is stored and never shown."""

import logging
import re
from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import sqlalchemy as sa

from sixc_cloud.features.alerts.tables import notification_targets, notifications
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.times import Instant
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Severity
from sixc_core.errors import ConfigError

if TYPE_CHECKING:
    from apprise import Apprise, AppriseAsset

SEND_TIMEOUT_S = 30
_FIRST_RETRY_NS = 5 * SECOND
_LONGEST_RETRY_NS = 15 * 60 * SECOND


class Message(NamedTuple):
    """Plain text. Apprise escapes it for the services that take HTML or Markdown."""

    title: str
    body: str
    tone: str
    """One of Apprise's types: info, success, warning or failure."""


@dataclass
class TargetStatus:
    id: int
    name: str
    service: str
    url: str
    """Only the scheme: for many services even the host is the secret."""
    min_severity: Severity
    all_clear: bool
    """Whether it also hears of the end of an incident."""
    sent_at: Instant | None
    error: str
    """Why the last attempt failed, if it did."""
    retry_at: Instant | None
    waiting: int


def list_targets(connection: sa.Connection, now: int, only: int | None = None) -> list[TargetStatus]:
    due = (notifications.c.target_id == notification_targets.c.id) & (notifications.c.due <= now)
    waiting = sa.select(sa.func.count()).where(due).scalar_subquery().label("waiting")
    query = sa.select(notification_targets, waiting).order_by(notification_targets.c.name)
    statuses = []
    for row in connection.execute(query if only is None else query.where(notification_targets.c.id == only)):
        shown = {each.name: getattr(row, each.name) for each in fields(TargetStatus)}
        shown["url"] = f"{row.url.partition('://')[0]}://••••"
        shown["retry_at"] = row.retry_at if row.error and row.waiting else None
        statuses.append(TargetStatus(**shown))
    return statuses


def find_target(connection: sa.Connection, target_id: int, now: int) -> TargetStatus:
    if found := list_targets(connection, now, target_id):
        return found[0]
    raise NotFoundError(f"there is no notification target {target_id}")


def url_of(connection: sa.Connection, target_id: int) -> str:
    query = sa.select(notification_targets.c.url).where(notification_targets.c.id == target_id)
    url: str = connection.execute(query).scalar_one()
    return url


def save_target(connection: sa.Connection, target_id: int | None, settings: dict[str, object]) -> int:
    """Add one or, given its id, change it. What is waiting for it is tried again at once."""
    namesake = sa.select(notification_targets.c.id).where(notification_targets.c.name == settings.get("name"))
    if connection.scalar(namesake) not in (None, target_id):
        raise ConflictError(f"there is a target named {settings['name']!r} already: choose another name")
    this = notification_targets.c.id == target_id
    statement = notification_targets.update().where(this) if target_id else notification_targets.insert()
    statement = statement.values(settings | {"failures": 0, "retry_at": 0, "error": ""})
    saved: int = connection.execute(statement.returning(notification_targets.c.id)).scalar_one()
    return saved


def delete_target(connection: sa.Connection, target_id: int) -> None:
    connection.execute(notification_targets.delete().where(notification_targets.c.id == target_id))


def record_attempt(connection: sa.Connection, target_id: int, error: str, now: int) -> None:
    """Each failure in a row doubles the pause. A target is never given up."""
    this = notification_targets.c.id == target_id
    outcome: dict[str, object] = {"failures": 0, "retry_at": 0, "error": error, "sent_at": now}
    if error:
        failures = connection.scalar(sa.select(notification_targets.c.failures).where(this)) or 0
        pause = min(_FIRST_RETRY_NS << min(failures, 20), _LONGEST_RETRY_NS)
        outcome = {"failures": failures + 1, "retry_at": now + pause, "error": error}
    connection.execute(notification_targets.update().where(this).values(outcome))


def service_of(url: str) -> str:
    """The name of the service that a URL is for. Nothing is contacted."""
    return str(_load(url)[0].service_name)


def send(url: str, message: Message) -> str:
    """Gives the reason if it failed, with no part of the URL in it."""
    try:
        sender = _load(url)
    except ConfigError as error:  # a newer Apprise has dropped its service
        return str(error)
    title, body, tone = message
    with sender.notify(body, title, tone, body_format="text", timeout=SEND_TIMEOUT_S) as result:
        reason = " ".join(entry.message for entry in result.logs()) or "the service did not take it"
        return "" if result else _without_secrets(reason, url)[:500]


def _load(url: str) -> "Apprise":
    from apprise import Apprise

    sender, service = Apprise(), Apprise.instantiate(url, _asset())
    if service is None or not sender.add(service):
        raise ConfigError(
            "this is not a URL that Apprise can send to: write it like mailtos://USER:PASSWORD@example.com, "
            "ntfys://TOPIC or, for a webhook, jsons://HOST/PATH"
        )
    return sender


@cache
def _asset() -> "AppriseAsset":
    from apprise import AppriseAsset

    # Its own log lines quote parts of URLs.
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.addHandler(logging.NullHandler())
    return AppriseAsset(app_id="sixc", app_desc="sixc", app_url="", image_url_mask="", image_url_logo="")


def _without_secrets(text: str, url: str) -> str:
    address = url.partition("://")[2]
    parts = {spelling for part in re.split(r"[/:@?&=,]", address) for spelling in (part, unquote(part))}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) > 3:
            text = re.sub(re.escape(part), "••••", text, flags=re.IGNORECASE)
    return text
