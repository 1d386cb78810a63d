"""Errors that the API turns into a status other than 400."""

from sixc_core.errors import SixcError


class NotFoundError(SixcError, LookupError):
    pass


class ConflictError(SixcError):
    """The request is sound, but the fleet is not in a state for it."""


class ThrottledError(SixcError):
    """Too many requests of this kind, too fast."""


class DiskFullError(SixcError):
    pass
