"""Who is making a request, and in which role."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, cast

RoleName = Literal["viewer", "operator", "admin"]


class Role(IntEnum):
    VIEWER = 1
    OPERATOR = 2
    ADMIN = 3

    @classmethod
    def named(cls, name: RoleName) -> "Role":
        return cls[name.upper()]

    @property
    def label(self) -> RoleName:
        return cast(RoleName, self.name.lower())


@dataclass(frozen=True)
class Caller:
    name: str
    """As the audit log and the pages show it."""
    role: Role
    at: int
    """When the request came."""
    user_id: int | None = None
    credential_id: int | None = None
    csrf: str = field(default="", repr=False)
    """For a browser's session: what a request that changes anything must send as `X-CSRF-Token`."""

    @property
    def is_operator(self) -> bool:
        return self.role >= Role.OPERATOR

    @property
    def is_admin(self) -> bool:
        return self.role >= Role.ADMIN
