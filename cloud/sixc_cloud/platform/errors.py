"""Errors that the API answers with a status other than 400."""

from http import HTTPStatus

from sixc_core.errors import RefusedError, SixcError


class NotFoundError(SixcError, LookupError):
    status = HTTPStatus.NOT_FOUND


class ConflictError(SixcError):
    """The request is sound, but the fleet is not in a state for it."""

    status = HTTPStatus.CONFLICT


class ThrottledError(SixcError):
    status = HTTPStatus.TOO_MANY_REQUESTS


class DiskFullError(SixcError):
    status = HTTPStatus.INSUFFICIENT_STORAGE


class SuspendedError(RefusedError):
    status = HTTPStatus.UNAUTHORIZED

    def __init__(self, what: str) -> None:
        super().__init__(
            f"the cloud was restored from a backup, so {what} is suspended until an admin confirms it: "
            "they sign in with the admin token and open Settings > Recovery, or run `sixc recovery show`"
        )
