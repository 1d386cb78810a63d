"""Config from the cloud: tried out, kept if it starts, and rolled back if it does not."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from sixc_core.data.config import read_text
from sixc_core.data.events import MAX_LOCAL_CONFIG, LocalConfig
from sixc_core.errors import SixcError, describe
from sixc_core.protocol.wire import LOCAL_CONFIG, Applied, ConfigLayer, Desired
from sixc_core.runtime.folders import disk_problem, write_private
from sixc_core.runtime.stored import read_stored

log = logging.getLogger(__name__)

VERSION = 1
_MAX_REASON = 2000


class _State(msgspec.Struct):
    version: int = VERSION
    running: str = ""
    layers: tuple[ConfigLayer, ...] = ()
    refused: str = ""
    reason: str = ""


class RemoteConfig:
    def __init__(self, folder: Path, local_file: Path) -> None:
        self._local_file = local_file
        self.files = folder / "files"
        """The only place that paths in a layer may point to."""
        self._file = folder / "config.json"
        self._marker = folder / "config.exists"
        """It tells a file that has gone missing from one that never was."""
        self._state = _State()
        self._reported: str | None = None
        self._abandoned: Applied | None = None
        self.awaits_disk = False
        """Whether the last config was refused only because the card could not take it."""
        try:
            self._state = self._read()
        except (OSError, ValueError) as error:
            log.warning("%s is damaged (%s); the cloud will send its config again", self._file, error)
            self._state = _State(running=LOCAL_CONFIG)

    @property
    def is_lost(self) -> bool:
        """Whether there were layers, and nothing is known of them."""
        return self._state.running == LOCAL_CONFIG

    @property
    def layers(self) -> tuple[ConfigLayer, ...]:
        return self._state.layers

    @property
    def applied(self) -> Applied:
        return self._abandoned or Applied(self._state.running, self._state.refused, self._state.reason)

    def is_new(self, desired: Desired) -> bool:
        """Each reconnect repeats the desired state, which must then change nothing."""
        state = self.applied.state_of(desired.config_version)
        may_retry = self.awaits_disk and not disk_problem(self._file.parent)
        return state == "pending" or (state == "refused" and may_retry)

    def try_out(self, desired: Desired, start: Callable[[Sequence[ConfigLayer]], object]) -> bool:
        """`start` raises if the layers do not work."""
        version, self.awaits_disk = desired.config_version, False
        try:
            # Written first: if this config takes the agent down, the next start knows not to try it again.
            self._store(self._refusing(version, "the agent stopped while it was starting this config"))
            start(desired.layers)
            self._store(_State(running=version, layers=desired.layers))
        except Exception as error:  # noqa: BLE001 (whatever it is, the config from before has to go on)
            full = disk_problem(self._file.parent) if isinstance(error, OSError) else ""
            reason = f"{full}. It is tried again after that" if full else self._plain(error)
            log.warning("the config from the cloud is rolled back: %s", reason)
            self._state, self.awaits_disk = self._refusing(version, reason), bool(full)
            if self._abandoned:
                self._abandoned = Applied(LOCAL_CONFIG, version, reason)
            with suppress(OSError):
                self._store(self._state)
            return False
        self._abandoned = None
        log.info("the config from the cloud is running")
        return True

    def abandon(self, error: SixcError) -> str:
        """The layers that ran before no longer do: the local file or the hardware has changed.

        They stay on disk for the next start, as the cause may pass. Gives the cause.
        """
        log.warning("running without the config from the cloud: %s", self._plain(error))
        reason = f"it ran until a restart, and now only the local file does: {self._plain(error)}"
        self._abandoned = Applied(LOCAL_CONFIG, self._state.running, reason[:_MAX_REASON])
        return self._plain(error)

    def local_news(self, now: int) -> LocalConfig | None:
        """The local file, if this run has not yet reported it as it is now."""
        toml = read_text(self._local_file)
        if len(toml) > MAX_LOCAL_CONFIG:
            toml = f"# {self._local_file} is too long to be shown here.\n"
        before, self._reported = self._reported, toml
        return None if toml == before else LocalConfig(now, toml)

    def _plain(self, error: Exception) -> str:
        # What is wrong with a merged table is put down to the local file, whichever layer it came from.
        problem = re.sub(rf"^{re.escape(str(self._local_file))}: (?=\w+\.)", "", describe(error))
        return problem.replace(f"{self.files}/", "")[:_MAX_REASON]

    def _refusing(self, version: str, reason: str) -> _State:
        return msgspec.structs.replace(self._state, refused=version, reason=reason)

    def _read(self) -> _State:
        if state := read_stored(self._file, _State, VERSION):
            self._mark()
        elif self._marker.exists():
            raise FileNotFoundError("it is missing")
        return state or _State()

    def _store(self, state: _State) -> None:
        write_private(self._file, msgspec.json.encode(state))
        self._state = state
        self._mark()

    def _mark(self) -> None:
        with suppress(OSError):
            self._marker.touch(0o600)
