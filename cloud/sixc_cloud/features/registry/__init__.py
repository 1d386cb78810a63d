"""Model files, each an immutable version that is named by the hash of its content."""

from sixc_cloud.features.registry.pieces import content_of, read_piece
from sixc_cloud.features.registry.summary import Summary, metadata_of
from sixc_cloud.features.registry.versions import (
    Origin,
    Version,
    find_version,
    list_versions,
    register,
    short_id,
)

__all__ = [
    "Origin",
    "Summary",
    "Version",
    "content_of",
    "find_version",
    "list_versions",
    "metadata_of",
    "read_piece",
    "register",
    "short_id",
]
