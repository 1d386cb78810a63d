"""Following what the cloud does in the background: a training, a roll-out or an upgrade."""

import sys
import time
from math import inf
from typing import Any

from sixc.client import Client
from sixc.tables import printable
from sixc_core.errors import UnreachableError

_RETRY_S = 0.5
_CLOUD_PATIENCE_S = 600


def say(news: str) -> None:
    """On stderr, so that stdout has only the result."""
    print(printable(news), file=sys.stderr)


def ask_again(client: Client, *path: str, goes_on: str, deadline: float = inf) -> Any:
    """A cloud that restarts carries on, so it is waited for. `goes_on` says where to look later."""
    deadline, complained = min(deadline, time.monotonic() + _CLOUD_PATIENCE_S), False
    while True:
        try:
            return client.call("GET", *path)
        except UnreachableError as error:
            if time.monotonic() > deadline:
                raise UnreachableError(f"{error}. {goes_on}") from None
            if not complained:
                say(f"{error}; trying again")
            complained = True
            time.sleep(_RETRY_S)
