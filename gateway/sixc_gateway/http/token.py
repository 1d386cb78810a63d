"""The token that opens the local page and the metrics."""

import re
import secrets
from pathlib import Path

from sixc_core.runtime.folders import write_private

TOKEN_FILE = "local-token"


def local_token(folder: Path) -> str:
    """Deleting the file ends all sessions: the next start makes another token. It is too long to guess."""
    file = folder / TOKEN_FILE
    if not file.exists() or not re.fullmatch(rb"[ -~]+", file.read_bytes().strip()):  # or it is damaged
        write_private(file, secrets.token_urlsafe(24).encode() + b"\n")
    return file.read_text().strip()
