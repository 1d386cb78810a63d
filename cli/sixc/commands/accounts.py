"""`sixc login`, `logout`, `user`, `token` and `audit`."""

import socket
import sys
from typing import Annotated, Any, Literal

import typer

from sixc.client import Client
from sixc.moments import short_time
from sixc.prompts import ask_secret
from sixc.saved_login import SavedLogin, load_login, login_file, save_login
from sixc.tables import print_table
from sixc_core.data.durations import Duration
from sixc_core.errors import ConfigError, SixcError, UnreachableError
from sixc_core.runtime.addresses import check_url

user = typer.Typer()
token = typer.Typer()

Role = Literal["viewer", "operator", "admin"]
_ROLES = "A viewer looks, an operator also acts, an admin also changes the fleet."
RoleOption = Annotated[Role, typer.Option(help=_ROLES)]
User = Annotated[str, typer.Argument(metavar="NAME", help="The name that the user signs in with.")]


def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as https://cloud.example.org:8443.")],
    name: Annotated[
        str | None, typer.Option("--user", metavar="NAME", help="Use a password instead of a token.")
    ] = None,
) -> None:
    """Remember a cloud for the other commands. It asks for a token, or reads one from stdin."""
    url = check_url(url)
    secret = _token_for(url, name) if name else ask_secret("token").strip()
    me = Client(url, secret).call("GET", "me")
    save_login(SavedLogin(url, secret, made_here=bool(name)))
    print(f"Logged in to {url} as {me['name']}, with the role {me['role']}.")


def logout() -> None:
    """Forget the cloud. A token that `sixc login --user` made is also revoked."""
    if not (saved := load_login()):
        print("You are not logged in.")
        return
    if saved.made_here:
        try:
            Client(saved.url, saved.token).call("POST", "logout")
        except SixcError as error:
            print(f"could not revoke the token: {error}", file=sys.stderr)
    login_file().unlink()
    print(f"Logged out of {saved.url}.")


@user.command("list")
def list_users() -> None:
    """Show the users and their roles."""
    users = Client.configured().call("GET", "users")
    print_table(["USER", "ROLE", "ADDED"], ([u["name"], _role(u), short_time(u["created"])] for u in users))


@user.command("add")
def add_user(name: User, role: RoleOption = "viewer") -> None:
    """Add a user. It asks for the password, or reads it from stdin."""
    client = Client.configured()
    body = {"name": name, "role": role, "password": ask_secret("password", twice=True)}
    print(f"Added {client.call('POST', 'users', body=body)['name']} as {role}.")


@user.command("role")
def set_role(
    name: User, role: Annotated[Role, typer.Argument(metavar="viewer|operator|admin", help=_ROLES)]
) -> None:
    """Change a user's role."""
    Client.configured().call("PATCH", "users", name, body={"role": role})


@user.command("password")
def set_password(name: User) -> None:
    """Give a user a new password, which signs their browsers out."""
    Client.configured().call(
        "PATCH", "users", name, body={"password": ask_secret("new password", twice=True)}
    )


@user.command("remove")
def remove_user(name: User) -> None:
    """Remove a user, with their sessions and tokens."""
    Client.configured().call("DELETE", "users", name)


@token.command("list")
def list_tokens() -> None:
    """Show your API tokens or, for an admin, everyone's."""
    rows = [
        [t["id"], t["name"], _role(t), t["user"] or "-", short_time(t["used"]), short_time(t["expires"])]
        for t in Client.configured().call("GET", "tokens")
    ]
    print_table(["ID", "NAME", "ROLE", "USER", "USED", "EXPIRES"], rows)


@token.command("add")
def add_token(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What it is for.")],
    role: RoleOption = "viewer",
    valid: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long it works. [default: for ever]")
    ] = None,
) -> None:
    """Print a new API token."""
    body = {"name": name, "role": role, "valid_s": float(Duration.parse(valid)) if valid else None}
    print(Client.configured().call("POST", "tokens", body=body)["token"])


@token.command("revoke")
def revoke_token(
    token_id: Annotated[int, typer.Argument(metavar="ID", help="From `sixc token list`.")],
) -> None:
    """Revoke a token, and what was made with it."""
    Client.configured().call("DELETE", "tokens", str(token_id))


def audit(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD...]", help="Only the entries with all of these.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="The most to show.")] = 50,
) -> None:
    """Show who changed what, newest first."""
    entries = Client.configured().call("GET", "audit", search=" ".join(words or ()), limit=limit)
    rows = [
        [short_time(e["time"]), e["author"], " ".join(filter(None, (e["action"], e["subject"], e["detail"])))]
        for e in entries
    ]
    print_table(["TIME", "WHO", "WHAT"], rows)


def _role(holder: dict[str, Any]) -> str:
    return f"{holder['role']} (suspended)" if holder.get("suspended") else str(holder["role"])


def _token_for(url: str, name: str) -> str:
    body = {
        "name": name,
        "password": ask_secret("password"),
        "token_name": f"login on {socket.gethostname()}"[:64],
    }
    try:
        return str(Client(url, "").call("POST", "login", body=body)["token"])
    except UnreachableError as error:
        if "certificate" not in str(error):
            raise
        raise ConfigError(
            f"{error}. A password cannot prove which cloud this is, and a token can: "
            f"make one at {url}/settings/tokens, and log in without --user"
        ) from None
