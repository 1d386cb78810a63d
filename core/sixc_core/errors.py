"""Errors whose message is meant for the user: it names the cause and, where there is one, the fix."""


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


def describe(error: Exception) -> str:
    """For a user. An error that nobody has worded for one needs its type to make sense."""
    return str(error) if isinstance(error, SixcError | OSError) else f"{type(error).__name__}: {error}"
