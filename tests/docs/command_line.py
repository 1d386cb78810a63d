"""The tree of sixc's commands, for checking what is not run."""

from functools import cache

import typer

from sixc.main import COMMANDS, build_app


@cache
def top_commands():
    return {name: typer.main.get_command(build_app(name)).commands[name] for name in COMMANDS}


def every_command(commands=None, path="sixc"):
    for name, command in (top_commands() if commands is None else commands).items():
        yield f"{path} {name}", command
        yield from every_command(getattr(command, "commands", {}), f"{path} {name}")


def options_of(command):
    return {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}


def find(words):
    """The command that the words after `sixc` name, and its arguments. An unknown one is a KeyError."""
    command, words = top_commands()[words[0]], words[1:]
    while words and hasattr(command, "commands") and not words[0].startswith(("-", "...")):
        command, words = command.commands[words[0]], words[1:]
    return command, words
