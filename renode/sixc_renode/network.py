"""A private network for the board, its gateway and its cloud.

Renode's own ports listen on every address and a TAP device needs privileges, so all of it runs in a network
namespace. Nothing in there can reach the host's network, or be reached from it.
"""

import contextlib
import os
import socket
import threading
from pathlib import Path

import psutil

from sixc_renode.host import EmulatorError, run

GATEWAY_ADDRESS = "192.0.2.1"  # guest/start gives the board 192.0.2.2
TUN = Path("/dev/net/tun")


def isolated(command: list[str]) -> list[str]:
    """The command, made to run in a new network namespace that holds the board's cable."""
    unshare = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-root-user"]
    if not os.access(TUN, os.R_OK | os.W_OK):
        raise EmulatorError(f"The board's Ethernet needs {TUN}. Run: sudo modprobe tun")
    try:
        run(*unshare, "ip", "tuntap", "add", "tap0", "mode", "tap")
    except EmulatorError as error:
        raise EmulatorError(
            f"This kernel refuses a private network ({error}). Allow user namespaces, or run as root."
        ) from error
    wiring = [
        "ip link set lo up",
        "ip tuntap add tap0 mode tap",
        f"ip address add {GATEWAY_ADDRESS}/24 dev tap0",
        "ip link set tap0 up",
        'exec "$@"',
    ]
    return [*unshare, "sh", "-c", " && ".join(wiring), "sh", *command]


def bytes_to_board() -> int:
    return int(psutil.net_io_counters(pernic=True)["tap0"].bytes_sent)


def forward(listener: socket.socket, port: int) -> None:
    """Pass each connection on to a port in here. A socket stays in the namespace where it was made."""
    while True:
        outside, _ = listener.accept()
        threading.Thread(target=_join, args=(outside, port), daemon=True).start()


def _join(outside: socket.socket, port: int) -> None:
    with (
        contextlib.suppress(ConnectionError),
        outside,
        socket.create_connection(("127.0.0.1", port)) as inside,
    ):
        requests = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
        requests.start()
        _copy(inside, outside)
        requests.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
