"""Keeps each Python that the manual's commands start on loopback, and off this machine's buses."""

import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        # A client binds to no address and no port before it connects.
        host = "localhost" if arguments[1] == ("", 0) else arguments[1][0]
    else:
        return
    if host not in ("localhost", "::1") and not str(host).startswith("127."):
        raise RuntimeError(f"the manual's tests stay on loopback, and this is {event} for {host!r}")


def _wire_simulated_chips():
    from support.buses import Adxl345, Bme280, Buses

    buses = Buses(Path(tempfile.mkdtemp(dir=os.environ["HOME"])), SimpleNamespace(setattr=setattr))
    # A FIFO so deep that a busy machine loses no sample.
    shaker = Adxl345(lambda n: (n * 37 % 101, n * n % 89, 256 + n * 11 % 23), depth=10**6)
    buses.chips = {0x76: Bme280(), "0.0": shaker}


sys.addaudithook(_refuse_other_hosts)
if "device" in sys.orig_argv:
    _wire_simulated_chips()
