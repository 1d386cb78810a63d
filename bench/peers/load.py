"""The job: ten devices publish three values as JSON at QoS 1, and resend what their broker has not taken."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from support.neighbours import PASSWORD
from support.waiting import wait_for

DEVICES = 10
VALUES = ("temp", "hum", "vib")
_IN_FLIGHT = 20
_FIRST_MS = 1_750_000_000_000

Sample = dict[str, float]
Message = tuple[int, bytes]
"""The number of its device, and its payload."""


def groups(first: int, count: int, each: int) -> Iterator[tuple[int, list[Sample]]]:
    """The samples of each message, with the number of its device."""
    rows, span = _samples(first, count), DEVICES * each
    for start in range(0, count, span):
        for device in range(DEVICES):
            yield device, rows[start + device : start + span : DEVICES]


def number_of(milliseconds: int) -> int:
    return (milliseconds - _FIRST_MS) // 10


def compact(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def play(messages: Sequence[Message], per_s: float, send: Callable[[int, bytes], object]) -> None:
    began = time.monotonic()
    for position, message in enumerate(messages):
        if (early_s := began + position / per_s - time.monotonic()) > 0:
            time.sleep(early_s)
        send(*message)


class JsonDevices:
    def __init__(self, port: int) -> None:
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.username_pw_set("devices", PASSWORD)
        self._client.reconnect_delay_set(1, 1)
        # paho's own limit does not hold for what it queues while the broker is away.
        self._client.max_inflight_messages = 0
        self._window = threading.Semaphore(_IN_FLIGHT * DEVICES)
        self._client.on_publish = lambda *_: self._window.release()
        self._client.connect_async("127.0.0.1", port)
        self._client.loop_start()
        wait_for(self._client.is_connected, "the broker")

    def send(self, device: int, payload: bytes) -> None:
        assert self._window.acquire(timeout=120), "the broker acknowledges nothing"
        self._client.publish(f"sensor/dev{device}/data", payload, qos=1)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()


@cache
def _samples(first: int, count: int) -> list[Sample]:
    """Simulated random walks and noise. Sample n is device n % 10's, and its time gives n."""
    noise, walks = random.Random(first), [[22.0 + device, 45.0 + device] for device in range(DEVICES)]
    samples = []
    for number in range(first, first + count):
        walk = walks[number % DEVICES]
        walk[0] += noise.gauss(0, 0.03)
        walk[1] += noise.gauss(0, 0.1)
        values = round(walk[0], 2), round(walk[1], 2), round(noise.gauss(0.5, 0.1), 4)
        milliseconds = _FIRST_MS + number * 10 + noise.randrange(3)
        samples.append({"ts": milliseconds, **dict(zip(VALUES, values, strict=True))})
    return samples
