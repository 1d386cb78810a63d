"""`--help` explains everything."""

import pytest

from docs.command_line import every_command

COMMANDS = dict(every_command())


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_and_all_that_it_takes_are_explained(name):
    command = COMMANDS[name]
    assert command.help
    assert [each.name for each in command.params if not each.help] == []
    if hasattr(command, "commands"):
        room = 72 - max(map(len, command.commands))  # on a terminal of 80 columns
        summaries = [each.get_short_help_str(room) for each in command.commands.values() if not each.hidden]
        assert [summary for summary in summaries if summary.endswith("...")] == []
