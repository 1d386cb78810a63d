"""The agent's latest runs. Each new one names them, so that even a run that is lost whole shows as a gap.

They have a file of their own, since a damaged outbox is one way to lose a run.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from sixc_core.data.events import MAX_EARLIER_RUNS, Int63
from sixc_core.runtime.folders import write_private


def note_run(folder: Path, run: int, *, joining: bool) -> list[int]:
    """Gives the runs before this one. Those under an earlier identity are not this device's."""
    file, earlier = folder / "runs.json", []
    with suppress(OSError, ValueError):
        earlier = msgspec.json.decode(file.read_bytes(), type=list[Int63])[-MAX_EARLIER_RUNS:]
    earlier = [] if joining else earlier
    with suppress(OSError):  # a full disk must not keep the agent from starting
        write_private(file, msgspec.json.encode([*earlier, run]))
    return earlier
