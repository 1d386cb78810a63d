import fcntl
import os
import socket
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

# Below the ephemeral range, so that no outgoing connection takes a port while its server is restarted.
_ports = count(os.getpid() * 150)
_reserved = os.open(Path(tempfile.gettempdir(), f"sixc-ports-{os.getuid()}"), os.O_RDWR | os.O_CREAT, 0o600)


def free_port():
    """While this process lives no other is handed it, not even before its server has started."""
    while True:
        port = 10_000 + next(_ports) % 22_000
        with suppress(OSError):
            fcntl.lockf(_reserved, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)  # a byte for each port
            socket.create_server(("127.0.0.1", port)).close()
            return port
