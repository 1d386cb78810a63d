"""What the peers have in common: each is a process that forwards to an MQTT broker."""

import os
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from bench.peers.contender import Contender, Setting
from bench.peers.load import compact, number_of

from support.waiting import wait_for
from support.wide_area import CountingProxy

_NO_LIMITS = {"rateLimits": {}, "gatewayRateLimits": {}, "maxPayloadSize": 65536, "maxInflightMessages": 100}


class Forwarder(Contender):
    """Its cloud is a second Mosquitto with a subscriber that counts. It gets neither TLS nor passwords."""

    command: Sequence[str | Path]

    def __init__(self, folder: Path, cleanup: ExitStack, setting: Setting) -> None:
        super().__init__(folder, cleanup, setting)
        self._seen: Counter[int] = Counter()
        self._process: subprocess.Popen[bytes] | None = None
        cloud = self.start_mosquitto("cloud", "max_inflight_messages 1000\n")
        self.link = CountingProxy(cloud.port)
        cleanup.callback(self.link.close)
        self._recorder = Client(CallbackAPIVersion.VERSION2)
        self._recorder.on_message = lambda _client, _data, message: self._record(message)
        self._recorder.connect("127.0.0.1", cloud.port)
        self._recorder.subscribe("#")
        self._recorder.loop_start()
        cleanup.callback(self._recorder.loop_stop)
        wait_for(self._recorder.is_connected, "the stand-in cloud")
        cleanup.callback(self.kill)

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def start(self) -> None:
        environment = os.environ | {"TB_GW_CONFIG_DIR": str(self.folder)}
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
            )

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def progress(self) -> int:
        return len(self._seen)

    def delivered(self) -> Counter[int]:
        return self._seen.copy()

    def _record(self, message: MQTTMessage) -> None:
        if message.topic.startswith("v1/devices/me/rpc/request/"):  # ThingsBoard asks for its rate limits
            self._recorder.publish(message.topic.replace("request", "response"), compact(_NO_LIMITS))
        elif message.topic == "v1/gateway/telemetry":
            rows = [row for device in msgspec.json.decode(message.payload).values() for row in device]
            self._seen.update(number_of(row["ts"]) for row in rows if "vib" in row.get("values", ()))
        elif message.topic.startswith("sensor/"):
            content = msgspec.json.decode(message.payload)
            rows = content if isinstance(content, list) else [content]
            self._seen.update(number_of(row["ts"]) for row in rows)
