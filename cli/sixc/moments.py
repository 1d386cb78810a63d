"""The API's times in a table."""


def short_time(instant: str | None, missing: str = "never") -> str:
    """To the second, and in one word."""
    return f"{instant[:19]}Z" if instant else missing
