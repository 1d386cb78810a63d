"""Following what the cloud does in the background: a training, a roll-out, an upgrade or a config push."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any

from typer import Option

from sixc.client import Client
from sixc.tables import printable
from sixc_core.data.durations import Duration, spell
from sixc_core.errors import RefusedError, UnreachableError

Timeout = Annotated[str | None, Option(metavar="DURATION", help="Stop waiting after this long. It goes on.")]

_POLL_S = 0.25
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


def patience_of(timeout: str | None) -> float:
    return Duration.parse(timeout) if timeout else inf


@dataclass
class Follower:
    """Follows a change through its stages. It has succeeded once each machine has passed its trial."""

    client: Client
    noun: str
    route: str
    shown_by: str
    """A command; likewise `resumed_by`."""
    resumed_by: str
    state: Callable[[Any], str] = lambda machine: machine["state"].replace("_", " ")
    """A machine's, in words."""
    waits_for_offline: bool = False
    """Otherwise those that were offline all along follow a proven canary by themselves."""

    def __post_init__(self) -> None:
        self._told: dict[object, object] = {}
        self._seen: set[object] = set()

    def follow(self, status: Any, patience_s: float = inf) -> Any:
        """Tell its news until there is no more to wait for. `check` what it gives."""
        deadline = time.monotonic() + patience_s
        while True:
            self._tell(status)
            awaited = self._awaited(status)
            if status["halted"] or all(machine["silent"] for machine in awaited):
                return status
            if time.monotonic() > deadline:
                left = f"{len(awaited)} of {len(_machines(status))} ({self._line(awaited[0])})"
                raise RefusedError(f"after {spell(patience_s)}, it has not passed on {left}. {self._goes_on}")
            time.sleep(_POLL_S * (1 + len(_machines(status)) / 100))
            status = ask_again(
                self.client, self.route, str(status["id"]), goes_on=self._goes_on, deadline=deadline
            )

    def check(self, status: Any) -> None:
        """Raise unless it has succeeded."""
        machines, awaited = _machines(status), self._awaited(status)
        if ended := [machine for machine in machines if machine["verdict"] == "ended"]:
            first = next((machine for machine in ended if machine["state"] == "failed"), ended[0])
            raise RefusedError(
                f"{self._line(first)}. {self.noun.capitalize()} {status['id']}: {counts(status, self.state)}"
            )
        if status["state"] == "cancelled" or (not machines and self.waits_for_offline):
            raise RefusedError(f"no machine is left in {self.noun} {status['id']}")
        if status["halted"]:
            halt = printable(status["halted"])
            raise RefusedError(f"{self.noun} {status['id']} is halted: {halt}. To go on: {self.resumed_by}")
        if awaited:
            raise RefusedError(f"{awaited[0]['name']} has fallen silent on its trial. {self._goes_on}")
        if not status["proven"]:
            raise RefusedError(f"it has not had its trial, as the machines are offline. {self._goes_on}")

    @property
    def _goes_on(self) -> str:
        return f"The {self.noun} goes on: `{self.shown_by}` shows it"

    def _awaited(self, status: Any) -> list[Any]:
        """A machine that has been online is waited for even when it is not, as it may restart on its way."""
        machines = _machines(status)
        self._seen |= {_key(each) for each in machines if each["online"]}
        awaits_all = self.waits_for_offline and all(each["verdict"] != "ended" for each in machines)
        pending = [each for each in machines if each["verdict"] == "pending"]
        return [each for each in pending if awaits_all or _key(each) in self._seen]

    def _tell(self, status: Any) -> None:
        """A failure is told once, at the end."""
        for machine in _machines(status):
            news = (self.state(machine), machine["reason"].lstrip("0123456789"))  # a percentage is none
            is_news = machine["verdict"] != "ended" and (machine["reason"] or machine["state"] != "waiting")
            if is_news and self._told.get(_key(machine)) != news:
                self._told[_key(machine)] = news
                say(self._line(machine))

    def _line(self, machine: Any) -> str:
        role = " (canary)" if machine["canary"] else ""
        reason = f": {machine['reason']}" if machine["reason"] else ""
        return printable(f"{machine['name']}{role} {self.state(machine)}{reason}")


def counts(status: Any, state: Callable[[Any], str]) -> str:
    return ", ".join(f"{count} {words}" for words, count in Counter(map(state, _machines(status))).items())


def _machines(status: Any) -> list[Any]:
    return list(status["machines"] if "machines" in status else status["devices"])


def _key(machine: Any) -> object:
    return machine.get("kind"), machine["name"]
