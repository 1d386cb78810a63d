"""Moments in the API: nanoseconds inside, ISO 8601 in UTC outside."""

from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, WithJsonSchema

from sixc_core.data.batch import Times
from sixc_core.data.instants import iso

Instant = Annotated[
    int, PlainSerializer(iso, when_used="json"), WithJsonSchema({"type": "string", "format": "date-time"})
]


def iso_times(times: Times) -> list[str]:
    """In UTC, to the microsecond unless that would drop digits."""
    texts = np.datetime_as_string(times.view("datetime64[ns]"), "ns" if (times % 1000).any() else "us")
    return [text + "Z" for text in texts.tolist()]
