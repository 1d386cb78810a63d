"""`sixc recovery`."""

import sys
import textwrap
from typing import Annotated, Any

import typer

from sixc.client import Client
from sixc.moments import short_time
from sixc.tables import print_table, printable
from sixc_core.errors import ConfigError

recovery = typer.Typer()

Differences = Annotated[list[int], typer.Argument(metavar="ID...", help="From `sixc recovery show`.")]


@recovery.command()
def show() -> None:
    """Show what the latest restore did and lost. It also lists what waits for an admin."""
    if not (report := Client.configured().call("GET", "recovery")):
        print("This cloud has not been restored.")
        return
    noticed = f", as {report['noticed_by']} showed" if report["noticed_by"] else ""
    print(f"Restored {short_time(report['time'])}{noticed}, to its state of {short_time(report['back_to'])}.")
    for note in report["notes"]:
        print(f"  {printable(note)}")
    if unheard := report["unheard_gateways"]:
        print(f"\nNot heard since, so what they know is still missing: {', '.join(unheard)}")
    if losses := report["losses"]:
        print()
        print_table(
            ["DEVICE", "READINGS LOST", "AWAITED"], ([e["device"], e["lost"], e["awaited"]] for e in losses)
        )
    _print_suspended(report)
    _print_differences(report["differences"])


@recovery.command()
def confirm(
    users: Annotated[
        list[str] | None, typer.Option("--user", metavar="NAME", help="Repeat it for more.")
    ] = None,
    tokens: Annotated[
        list[int] | None, typer.Option("--token", metavar="ID", help="Repeat it for more.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every user and token that is suspended.")
    ] = False,
) -> None:
    """Let users and API tokens work again. Leave out those whose access ended after the backup."""
    client, users, tokens = Client.configured(), users or [], tokens or []
    if everything == bool(users or tokens):
        raise ConfigError("name whom to confirm with --user and --token, or else give --all")
    if everything and (report := client.call("GET", "recovery")):
        users = [each["name"] for each in report["suspended_users"]]
        tokens = [each["id"] for each in report["suspended_tokens"]]
    client.call("POST", "recovery", "confirm", body={"users": users, "tokens": tokens})
    print(f"Users confirmed: {len(users)}. Tokens confirmed: {len(tokens)}.")


@recovery.command()
def keep(differences: Differences) -> None:
    """Accept a newer config, rule or model that a site has kept."""
    _decide(differences, "keep", "Kept")


@recovery.command()
def discard(
    differences: Differences, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Replace what a site has kept by what the cloud has."""
    if not yes and sys.stdin.isatty():
        typer.confirm("That may take an interlock or an alert away. Discard it?", abort=True)
    _decide(differences, "discard", "Discarded")


def _decide(differences: list[int], action: str, done: str) -> None:
    client = Client.configured()
    for each in differences:
        client.call("POST", "recovery", "differences", str(each), action)
        print(f"{done} {each}.")


def _print_suspended(report: dict[str, Any]) -> None:
    rows = [[f"--user {each['name']}", "-", each["role"]] for each in report["suspended_users"]]
    for each in report["suspended_tokens"]:
        name = f"{each['name']} ({each['user']})" if each["user"] else each["name"]
        rows.append([f"--token {each['id']}", name, each["role"]])
    if rows:
        print()
        print_table(["SUSPENDED", "TOKEN", "ROLE"], rows)
        print("Use `sixc recovery confirm` for those still in use, with the password and role of the backup.")
        print("For the others, use `sixc user remove`, `sixc user password` or `sixc token revoke`.")


def _print_differences(differences: list[dict[str, Any]]) -> None:
    for each in differences:
        accepted = " (accepted)" if each["accepted"] else ""
        print(
            f"\n{each['id']}: kept on {', '.join(each['machines'])}{accepted}: {printable(each['summary'])}"
        )
        if each["text"]:
            print(textwrap.indent("\n".join(map(printable, each["text"].splitlines())), "    "))
    if any(not each["accepted"] for each in differences):
        print("\nDecide with `sixc recovery keep ID` or `sixc recovery discard ID`.")
