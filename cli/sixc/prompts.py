"""Secrets, which stay off the command line: other users and the shell's history can read that."""

import sys

import typer

from sixc_core.errors import ConfigError


def ask_secret(what: str, *, twice: bool = False) -> str:
    """From the terminal, or else the next line of stdin."""
    if sys.stdin.isatty():
        return str(
            typer.prompt(what[0].upper() + what[1:], hide_input=True, confirmation_prompt=twice, err=True)
        )
    if secret := sys.stdin.readline(8192).rstrip("\r\n"):
        return secret
    raise ConfigError(f"no {what} came on stdin")
