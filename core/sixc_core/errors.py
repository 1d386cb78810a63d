"""Errors whose message is meant for the user: it names the cause and, where there is one, the fix."""

_LONGEST_TEXT = 1500
"""It leaves room for some words around it in an alert's message."""


class SixcError(Exception):
    """The command line prints these as one line, without a traceback."""


class ConfigError(SixcError, ValueError):
    """A setting or an option is wrong."""


class DataError(SixcError, ValueError):
    """A user's recording or model file cannot be used."""


class DamagedError(SixcError, ValueError):
    """Bytes that sixc wrote do not decode. Trying again cannot help."""


class NewerFormatError(SixcError):
    """A newer sixc wrote this. It must be left as it is, for an upgrade to read."""


class RefusedError(SixcError):
    """The other side understood and said no. Trying again cannot help."""


class UnreachableError(SixcError, ConnectionError):
    """The other side did not answer, or could not yet. Trying again may help."""


class StorageError(SixcError, OSError):
    """A data folder or database cannot be read or written."""


def describe(error: BaseException) -> str:
    """For a user. An error that nobody has worded for one needs its type to make sense."""
    try:
        text = str(error)
    except BaseException:  # noqa: BLE001 (it may be a user's class, and this is the last resort)
        text = "(its message cannot be read)"
    if not (text and isinstance(error, SixcError | OSError)):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return storable(text)


def storable(text: str) -> str:
    """Text from other people's code may be huge, or hold what neither UTF-8 nor a database can."""
    text = text[:_LONGEST_TEXT].encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return text if len(text) < _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
