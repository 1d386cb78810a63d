"""`sixc alerts`, `rules`, `ack`, `mute`, `unmute` and `notify`."""

import json
from typing import Annotated, Any, Literal

import typer

from sixc.client import Client
from sixc.moments import short_time
from sixc.options import AsJson
from sixc.prompts import ask_secret
from sixc.tables import print_table
from sixc_core.data.durations import Duration
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError

notify = typer.Typer()

_TARGETS = "notification-targets"

Device = Annotated[str, typer.Option(metavar="NAME", help="Only this device.", show_default=False)]
Site = Annotated[str, typer.Option(metavar="GATEWAY", help="Only this site.", show_default=False)]
Tag = Annotated[str, typer.Option("--tag", metavar="TAG", help="Only what has this tag.", show_default=False)]
Rule = Annotated[str, typer.Option(metavar="NAME", help="Only this rule.", show_default=False)]
Target = Annotated[str, typer.Argument(metavar="NAME", help="Your name for the target.")]


def alerts(
    everything: Annotated[bool, typer.Option("--all", help="Include those that are resolved.")] = False,
    device: Device = "",
    site: Site = "",
    tag: Tag = "",
    rule: Rule = "",
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="The most to show.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List the alerts that are firing or acknowledged."""
    filters = {
        "device": device,
        "site": site,
        "tag": tag,
        "rule": rule,
        "state": "" if everything else "open",
    }
    found = Client.configured().call("GET", "alerts", limit=limit, **filters)
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("No alerts." if everything else "No open alerts.")
    else:
        print_table(
            ["ID", "STATE", "SEVERITY", "DEVICE", "RULE", "SINCE", "VERDICT", "MESSAGE"],
            [
                [
                    *map(each.get, ("id", "state", "severity", "device", "rule")),
                    short_time(each["fired_at"]),
                    {True: "true", False: "false", None: "-"}[each["verdict"]],
                    each["message"],
                ]
                for each in found
            ],
        )


def rules(as_json: AsJson = False) -> None:
    """List the rules made in the browser, and those in a gateway.toml that cannot run."""
    client = Client.configured()
    stopped = client.call("GET", "rules", "problems")
    problems = {each["rule"]: each["problem"] for each in stopped if not each["gateway"]}
    found = [each | {"problem": problems.get(each["name"], "")} for each in client.call("GET", "rules")]
    found += [{"name": each.pop("rule"), **each} for each in stopped if each["gateway"]]
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("No rules. Make one in the dashboard, under Alerts > Rules.")
    else:
        print_table(["RULE", "FOR", "STATE", "WHEN", "PROBLEM"], map(_rule_row, found))


def ack(
    ids: Annotated[list[int], typer.Argument(metavar="ID...", min=1, help="From `sixc alerts`.")],
) -> None:
    """Acknowledge alerts: say that somebody is seeing to them."""
    client = Client.configured()
    for alert_id in ids:
        print(alert_id, client.call("POST", "alerts", str(alert_id), "acknowledge")["state"])


def mute(
    length: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="Such as 2h.", show_default=False)
    ] = "",
    device: Device = "",
    site: Site = "",
    tag: Tag = "",
    rule: Rule = "",
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For whoever wonders later.")] = "",
) -> None:
    """Hold back notifications for a while. With no options, list the mutes."""
    client = Client.configured()
    scope = {"device": device, "site": site, "tag": tag, "rule": rule, "reason": reason}
    if length:
        mutes = [client.call("POST", "mutes", body=scope | {"for_s": float(Duration.parse(length))})]
    elif any(scope.values()):
        raise ConfigError("say how long the mute lasts, such as --for 2h")
    elif not (mutes := client.call("GET", "mutes")):
        print("Nothing is muted.")
        return
    print_table(["ID", "DEVICE", "SITE", "TAG", "RULE", "WEEKLY", "UNTIL", "REASON"], map(_mute_row, mutes))


def unmute(mute_id: Annotated[int, typer.Argument(metavar="ID", min=1, help="From `sixc mute`.")]) -> None:
    """End a mute."""
    Client.configured().call("DELETE", "mutes", str(mute_id))


@notify.command("add")
def add_target(
    name: Target,
    url: Annotated[
        str,
        typer.Argument(
            metavar="[URL]",
            help="An Apprise URL. Left out, it is asked for and stays out of the shell's history.",
        ),
    ] = "",
    min_severity: Annotated[
        Literal["info", "warning", "critical"], typer.Option(help="Milder alerts are not sent.")
    ] = "warning",
    all_clear: Annotated[bool, typer.Option("--all-clear", help="Also tell when an incident ends.")] = False,
) -> None:
    """Send alerts to email, a phone, a chat or a webhook."""
    client = Client.configured()
    url = url or ask_secret("Apprise URL")
    body = {"name": name, "url": url, "min_severity": min_severity, "all_clear": all_clear}
    _print_targets([client.call("POST", _TARGETS, body=body)])


@notify.command("list")
def list_targets() -> None:
    """List the targets, and how they are doing."""
    if targets := Client.configured().call("GET", _TARGETS):
        _print_targets(targets)
    else:
        print("Nobody is notified yet. Start with: sixc notify add NAME")


@notify.command("test")
def try_target(name: Target) -> None:
    """Send a test message."""
    client = Client.configured()
    client.call("POST", _TARGETS, _target_id(client, name), "test")
    print("sent")


@notify.command("remove")
def remove_target(name: Target) -> None:
    """Stop sending to a target."""
    client = Client.configured()
    client.call("DELETE", _TARGETS, _target_id(client, name))


def _target_id(client: Client, name: str) -> str:
    ids = {each["name"]: str(each["id"]) for each in client.call("GET", _TARGETS)}
    if name not in ids:
        raise ConfigError(f"no notification target {name!r}; {suggest(name, ids)}")
    return ids[name]


def _print_targets(targets: list[dict[str, Any]]) -> None:
    rows = [
        [
            each["name"],
            each["url"],
            each["min_severity"],
            short_time(each["sent_at"]),
            each["waiting"],
            each["error"],
        ]
        for each in targets
    ]
    print_table(["TARGET", "URL", "MIN-SEVERITY", "LAST-SENT", "WAITING", "ERROR"], rows)


def _rule_row(each: dict[str, Any]) -> list[object]:
    if "gateway" in each:
        return [each["name"], f"site {each['gateway']}", "cannot run", "in gateway.toml", each["problem"]]
    state = "cannot run" if each["problem"] else "active" if each["enabled"] else "paused"
    return [each["name"], each["device"] or f"tag {each['tag']}", state, each["when"], each["problem"]]


def _mute_row(each: dict[str, Any]) -> list[object]:
    weekly = each["weekly"]
    window = (
        weekly
        and f"{','.join(weekly['days'])} {weekly['opens'][:5]}-{weekly['closes'][:5]} {weekly['timezone']}"
    )
    scope = [each[name] or "*" for name in ("device", "site", "tag", "rule")]
    return [each["id"], *scope, window or "-", short_time(each["ends"], "-"), each["reason"]]
