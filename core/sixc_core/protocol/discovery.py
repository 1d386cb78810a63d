"""Finding a gateway whose address has changed, by a UDP broadcast on the site's network.

An answer is only a hint: whoever gives it must still show the gateway's certificate.
"""

import socket
from contextlib import suppress

import msgspec

from sixc_core.protocol.wire import Entrance
from sixc_core.runtime.addresses import Address, is_loopback

PORT = 48883
_LOOPBACK_BROADCAST = "127.255.255.255"
_WAIT_S = 0.5
# Padding keeps an answer from being larger than its question, which a reflection attack would need.
_QUESTION_BYTES = 512


def ask(gateway_key: str, *, on_loopback: bool) -> list[Address]:
    """The broker addresses of those who say that they are this gateway."""
    found: list[Address] = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel, suppress(OSError):
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        channel.settimeout(_WAIT_S)
        for target in [_LOOPBACK_BROADCAST] if on_loopback else _broadcast_addresses():
            channel.sendto(_question(gateway_key), (target, PORT))
        for _ in range(4):
            with suppress(ValueError):
                entrance = msgspec.msgpack.decode(channel.recv(_QUESTION_BYTES), type=Entrance)
                found += [Address(host, entrance.mqtt_port) for host in entrance.hosts]
    return found


def answer(gateway_key: str, entrance: Entrance) -> None:
    """Answer for ever. A gateway that listens on loopback alone stays unknown to the network."""
    local = all(map(is_loopback, entrance.hosts))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        channel.bind((_LOOPBACK_BROADCAST if local else "", PORT))
        while True:
            question, asker = channel.recvfrom(_QUESTION_BYTES)
            if question == _question(gateway_key):
                with suppress(OSError):
                    channel.sendto(msgspec.msgpack.encode(entrance), asker)


def _question(gateway_key: str) -> bytes:
    return f"sixc1 where is {gateway_key}".encode().ljust(_QUESTION_BYTES)


def _broadcast_addresses() -> set[str]:
    import psutil

    interfaces = [each for found in psutil.net_if_addrs().values() for each in found]
    return {each.broadcast for each in interfaces if each.family == socket.AF_INET and each.broadcast}
