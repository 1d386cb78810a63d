"""The audit log: who changed what."""

from dataclasses import dataclass

import sqlalchemy as sa

from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.auth.tables import audit_log
from sixc_cloud.platform.times import Instant

_MAX_DETAIL = 500


@dataclass
class AuditEntry:
    id: int
    time: Instant
    author: str
    action: str
    subject: str
    detail: str


def audit(connection: sa.Connection, caller: Caller, action: str, subject: str, detail: str = "") -> None:
    """Call it in the transaction of the change, and so that it reads as a sentence, with no secret in it.

    For example: `audit(connection, caller, "renamed", "device pump-1", "to pump-2")`.
    """
    connection.execute(
        audit_log.insert().values(
            time=caller.at, author=caller.name, action=action, subject=subject, detail=detail[:_MAX_DETAIL]
        )
    )


def list_audit(connection: sa.Connection, search: str, before: int | None, limit: int) -> list[AuditEntry]:
    """Newest first, of the entries that have every word of `search`."""
    entry = audit_log.c
    sentence = entry.author + " " + entry.action + " " + entry.subject + " " + entry.detail
    conditions = [sentence.icontains(word, autoescape=True) for word in search.split()]
    if before is not None:
        conditions.append(entry.id < before)
    query = sa.select(audit_log).where(*conditions).order_by(entry.id.desc()).limit(limit)
    return [AuditEntry(*row) for row in connection.execute(query)]
