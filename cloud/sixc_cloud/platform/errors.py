"""Errors that the API turns into a status other than 400."""

from sixc_core.errors import RefusedError, SixcError


class NotFoundError(SixcError, LookupError):
    pass


class ConflictError(SixcError):
    """The request is sound, but the fleet is not in a state for it."""


class ThrottledError(SixcError):
    """Too many requests of this kind, too fast."""


class DiskFullError(SixcError):
    pass


class SuspendedError(RefusedError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"the cloud was restored from a backup, so {what} is suspended until an admin confirms it: "
            "they sign in with the admin token and open Settings > Recovery, or run `sixc recovery show`"
        )
