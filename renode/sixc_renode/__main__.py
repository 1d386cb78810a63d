"""What `make renode` and `make renode-board` run.

It runs twice: first on the host's network, to install and build, and then in the board's private one.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from sixc_core.data.config import read_text
from sixc_core.errors import SixcError
from sixc_renode import console, emulator, image, network, site
from sixc_renode.host import CACHE, RENODE_FOLDER, SEARCH_PATH, EmulatorError, require_tools
from sixc_renode.rig import IMAGES_VARIABLE

DOORWAY_VARIABLE = "SIXC_RENODE_DOORWAY"
"""The descriptor of the dashboard's listening socket on the host's network."""


def main() -> int:
    options, passed_on = _parser().parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if IMAGES_VARIABLE not in os.environ:
            _prepare_and_isolate(options)
        return _run(options, passed_on)
    except SixcError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0 if options.action == "board" else 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m sixc_renode", allow_abbrev=False)
    actions = parser.add_subparsers(dest="action", required=True)
    test = actions.add_parser("test", help="Run Robot suites. Other arguments go to renode-test.")
    test.set_defaults(port=8080, logs=CACHE / "results")
    board = actions.add_parser("board", help="Boot the board with a config, joined to a local dashboard.")
    board.add_argument("config", type=Path, metavar="device.toml")
    board.add_argument("--port", type=int, default=8080, help="The dashboard's port on 127.0.0.1.")
    board.add_argument("--runtime", choices=image.RUNTIMES, default="litert")
    board.set_defaults(logs=CACHE / "logs")
    return parser


def _prepare_and_isolate(options: argparse.Namespace) -> None:
    require_tools()
    command = network.isolated([sys.executable, "-m", "sixc_renode", *sys.argv[1:]])
    environment = os.environ | {"PATH": SEARCH_PATH}
    if options.action == "board":
        read_text(options.config)  # a wrong name should not cost a build
        environment[DOORWAY_VARIABLE] = str(_open_doorway(options.port))
    emulator.find_or_install()
    runtimes = [options.runtime] if options.action == "board" else image.RUNTIMES
    environment[IMAGES_VARIABLE] = json.dumps({name: image.build(name) for name in runtimes}, default=str)
    os.execvpe(command[0], command, environment)


def _open_doorway(port: int) -> int:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise EmulatorError(
            f"The dashboard cannot use port {port} ({error}). Choose another: PORT=8081"
        ) from None
    listener.set_inheritable(True)
    return listener.detach()


def _run(options: argparse.Namespace, passed_on: list[str]) -> int:
    renode = emulator.find_or_install()
    options.logs.mkdir(exist_ok=True)
    for stale in options.logs.glob("*.log"):
        stale.unlink()
    with tempfile.TemporaryDirectory() as scratch, site.serving(options.port, Path(scratch), options.logs):
        # Renode deletes every $TMPDIR/renode-* that it finds, and would write to the user's settings.
        os.environ["TMPDIR"] = os.environ["XDG_CONFIG_HOME"] = tempfile.tempdir = scratch
        if options.action == "test":
            return _test(renode, options.logs, passed_on)
        doorway = socket.socket(fileno=int(os.environ[DOORWAY_VARIABLE]))
        threading.Thread(target=network.forward, args=(doorway, options.port), daemon=True).start()
        console.attend(renode, options.config, options.runtime, options.logs)
        return 0


def _test(renode: emulator.Renode, results: Path, arguments: list[str]) -> int:
    if not any(argument.endswith(".robot") for argument in arguments):
        arguments = [*arguments, *map(str, sorted(RENODE_FOLDER.glob("*/*.robot")))]
    settings = ["--results-dir", str(results), "--variable", "CREATE_SNAPSHOT_ON_FAIL:False"]
    command = [*renode.test_command, *settings, *arguments]
    with subprocess.Popen(command, env=renode.environment(), start_new_session=True) as runner:
        try:
            return runner.wait()
        finally:  # an interrupted renode-test starts a new Renode and leaves it running
            with suppress(ProcessLookupError):
                os.killpg(runner.pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(main())
