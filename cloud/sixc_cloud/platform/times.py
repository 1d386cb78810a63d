"""A moment in an API model: nanoseconds inside, ISO 8601 in UTC outside."""

from typing import Annotated

from pydantic import PlainSerializer, WithJsonSchema

from sixc_core.data.instants import iso

Instant = Annotated[
    int, PlainSerializer(iso, when_used="json"), WithJsonSchema({"type": "string", "format": "date-time"})
]
