"""The local page. It does without a script, and without a template engine and the memory that one takes."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from math import isfinite

from sixc_core.data.batch import HEALTH
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.instants import iso
from sixc_core.data.sizes import spell_bytes
from sixc_core.protocol.wire import Queue, SourceReport
from sixc_core.rules.site_rule import Reading
from sixc_gateway.http.snapshot import DeviceView, Snapshot


class Html(str):
    """Markup. Any other text is escaped on its way into an element."""


def sign_in(*, refused: bool = False) -> str:
    field = Html('<input type="password" name="token" autocomplete="current-password" required autofocus>')
    form = _element(
        'form class="card" method="post" action="/sign-in"',
        _element("h1", "sixc gateway"),
        _element('strong class="critical" role="alert"', "That is not the token.") if refused else "",
        _element("label", "Token", field),
        _element('p class="muted"', "It is in the file local-token in the gateway's data folder."),
        _element("button", "Sign in"),
    )
    return _document("Sign in", form)


def site(name: str, state: Snapshot) -> str:
    clock = iso(state.utc)[:19].replace("T", " ") + (" UTC" if state.clock_exact else " UTC, estimated")
    head = _element(
        "header",
        _element("div", _element("h1", name), _element('p class="muted"', f"Gateway, at {clock}")),
        _element('form method="post" action="/sign-out"', _element("button", "Sign out")),
    )
    sources = [_source(name, report, state.utc) for name, report in state.report.sources.items()]
    devices = [_device(device, state.utc) for device in state.devices]
    cards = _element('div class="cards"', _link(state), *devices, *sources)
    return _document(name, head, *_notices(state), cards, refresh_s=5)


def _notices(state: Snapshot) -> Iterator[Html]:
    for device in state.devices:
        for alert in device.firing:
            text = f"{alert.message} (fired {_ago(alert.time, state.utc)}). {alert.advice}"
            yield _notice(alert.severity, f"{device.name}: {alert.rule}", text)
        for part, fault in device.faults.items():
            yield _notice("warning", f"{device.name}: {part}", fault)
    for part, fault in state.faults.items():
        yield _notice("warning", part, fault)


def _link(state: Snapshot) -> Html:
    report = state.report
    today = spell_bytes(report.days[-1].sent + report.days[-1].received)
    facts = {
        "Backlog": _queue(state.queue),
        "Outbox": f"{spell_bytes(state.outbox_bytes)} of {spell_bytes(state.outbox_limit_bytes)}",
        "Data today": f"{today} of {spell_bytes(report.budget_bytes)}" if report.budget_bytes else today,
    }
    badge = _badge("critical", "Unreachable") if state.link_problem else _badge("ok", "Connected")
    return _card("Cloud", badge, _element('p class="muted"', state.link_problem), _facts(facts.items()))


def _device(device: DeviceView, now: int) -> Html:
    facts = [
        (reading.channel.name, _reading(reading, valid, now))
        for reading, valid in device.readings
        if not reading.channel.name.startswith(f"{HEALTH}.")
    ]
    backlog = [("Backlog", _queue(device.queue))] if device.queue.size_bytes else []
    badge = _badge("ok", "Online") if device.online else _badge("warning", "Offline")
    content = _facts(facts + backlog) if facts or backlog else _element('p class="muted"', "No reading yet.")
    return _card(device.name, badge, content)


def _source(name: str, report: SourceReport, now: int) -> Html:
    counts = {"Devices": report.devices, "Messages taken": report.accepted, "Rejected": report.rejected}
    rejections = [
        _element(
            "p",
            _badge("warning", each.reason),
            _element('span class="muted"', f" {_ago(each.time, now)}"),
            Html("<br>"),
            _element("code", f"{each.topic} {each.payload}"),
        )
        for each in report.latest
    ]
    facts = _facts((label, f"{count:,}") for label, count in counts.items())
    return _card(f"Source {name}", _element('span class="muted"', report.format), facts, *rejections)


def _reading(reading: Reading, valid: bool, now: int) -> Html:
    channel, value = reading.channel, reading.value
    if not isfinite(value):
        text = "unknown"
    elif channel.labels and 0 <= value < len(channel.labels):
        text = channel.labels[int(value)]
    elif channel.kind in ("state", "output") and value in (0, 1):
        text = "on" if value else "off"
    else:
        text = f"{value:.6g} {channel.unit}"
    age = _element('span class="muted"', f" {_ago(reading.time, now)}")
    return _element("span", _element("b", text) if valid else _element("s", text), age)


def _queue(queue: Queue) -> str:
    return f"{spell_bytes(queue.size_bytes)}, {spell(queue.age_s)} old" if queue.size_bytes else "None"


def _ago(time: int, now: int) -> str:
    return f"{spell(max(0, now - time) // SECOND)} ago"


def _notice(tone: str, heading: str, text: str) -> Html:
    return _element(f'p class="card notice {tone}"', _element("strong", heading), Html("<br>"), text)


def _badge(tone: str, text: str) -> Html:
    return _element(f'strong class="{tone}"', text)


def _card(heading: str, badge: Html, *content: Html) -> Html:
    return _element('section class="card"', _element("header", _element("h2", heading), badge), *content)


def _facts(facts: Iterable[tuple[str, str]]) -> Html:
    return _element("dl", *(Html(_element("dt", label) + _element("dd", text)) for label, text in facts))


def _element(opening: str, *children: str) -> Html:
    inside = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{opening}>{inside}</{opening.partition(' ')[0]}>" if inside else "")


def _document(title: str, *body: Html, refresh_s: int = 0) -> str:
    head = _element(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html('<link rel="icon" href="data:,">'),
        Html(f'<meta http-equiv="refresh" content="{refresh_s}">' if refresh_s else ""),
        _element("title", f"{title} · sixc"),
        _element("style", Html((files(__package__) / "page.css").read_text())),
    )
    return "<!doctype html>" + _element('html lang="en"', head, _element("body", *body))
