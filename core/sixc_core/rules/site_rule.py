"""A rule made in the browser, as the gateway runs it and as the cloud previews it."""

from pathlib import Path

import msgspec

from sixc_core.data.batch import Channel
from sixc_core.data.config import Place
from sixc_core.data.durations import Duration
from sixc_core.data.events import Name, Nanoseconds, Severity, Text
from sixc_core.rules.expression import Labels
from sixc_core.rules.rule import Rule, RuleSettings

RULE_FAULT = "rule "
"""With its name, the part under which a rule of gateway.toml shows among the gateway's faults."""


class SiteRule(msgspec.Struct, frozen=True, omit_defaults=True):
    name: Name
    channels: tuple[Name, ...]
    """Those that it reads. Its text cannot be parsed before their labels are known."""
    when: Text
    severity: Severity
    for_s: float = 0
    clear: Text = ""
    clear_for_s: float = 0
    advice: Text = ""

    def compile(self, labels: Labels) -> Rule:
        settings = RuleSettings(
            when=self.when,
            hold=Duration(self.for_s),
            clear=self.clear or None,
            clear_for=Duration(self.clear_for_s),
            alert=self.severity,
        )
        return Rule(self.name, settings, labels, Place(Path(self.name)))


class Reading(msgspec.Struct, frozen=True, array_like=True):
    channel: Channel
    time: Nanoseconds
    value: float


class Assignment(msgspec.Struct, frozen=True, array_like=True):
    """What a gateway is to watch on one device."""

    rules: tuple[int, ...]
    """Positions in the site's list."""
    states: tuple[Reading, ...] = ()
    """The latest of each input that reports only on change, and so may not report for weeks."""
