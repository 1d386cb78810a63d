"""A Mosquitto bridge, Node-RED and ThingsBoard's gateway. Their update checks and telemetry are off."""

import getpass
import json
import shutil
from contextlib import ExitStack
from pathlib import Path

from bench.peers import installs
from bench.peers.contender import ROOMY, SAVES_EACH_SECOND, Setting
from bench.peers.forwarder import Forwarder
from bench.peers.load import VALUES, Sample, compact

from support.site import free_port

# No setting stops its update check, so the check is replaced.
_THINGSBOARD_MAIN = """\
from thingsboard_gateway.tb_utility.tb_updater import TBUpdater
TBUpdater.check_for_new_version = lambda self: None
from thingsboard_gateway.tb_gateway import main
main()"""


class Bridge(Forwarder):
    name = "Mosquitto bridge"

    def __init__(self, folder: Path, cleanup: ExitStack, setting: Setting) -> None:
        super().__init__(folder, cleanup, setting)
        self.port = free_port()
        (folder / "bridge.conf").write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n{ROOMY}"
            f"{SAVES_EACH_SECOND}max_inflight_messages 200\n"
            f"connection cloud\naddress 127.0.0.1:{self.link.port}\ntopic sensor/# out 1\nrestart_timeout 1\n"
        )
        self.command = [installs.mosquitto(), "-c", "bridge.conf"]
        self.start()


class NodeRed(Forwarder):
    name = "Node-RED"

    def __init__(self, folder: Path, cleanup: ExitStack, setting: Setting) -> None:
        super().__init__(folder, cleanup, setting)
        self.start_broker()
        settings = {
            "uiHost": "127.0.0.1",
            "uiPort": free_port(),
            "flowFile": "flows.json",
            "credentialSecret": False,
            "mqttReconnectTime": 1000,
            "telemetry": {"enabled": False, "updateNotification": False},
            "externalModules": {"autoInstall": False, "palette": {"allowInstall": False}},
            "editorTheme": {"palette": {"catalogues": []}},
        }
        broker = {"type": "mqtt-broker", "broker": "127.0.0.1", "protocolVersion": "4", "keepalive": "60"}
        broker |= {"cleansession": False, "autoUnsubscribe": False}
        source = {"topic": "sensor/+/data", "datatype": "auto-detect", "inputs": 0, "wires": [["out"]]}
        flows = [
            {"id": "tab", "type": "tab"},
            {"id": "local", "port": str(self.port), "clientid": "in", **broker},
            {"id": "cloud", "port": str(self.link.port), "clientid": "out", **broker},
            {"id": "in", "z": "tab", "type": "mqtt in", "qos": "1", "broker": "local", **source},
            {
                "id": "out",
                "z": "tab",
                "type": "mqtt out",
                "qos": "1",
                "broker": "cloud",
                "topic": "",
                "wires": [],
            },
        ]
        (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)};")
        (folder / "flows.json").write_text(json.dumps(flows))
        self.command = [*installs.node_red(), "--no-telemetry", "-u", folder, "-s", folder / "settings.js"]
        self.start()


class ThingsBoard(Forwarder):
    """Samples come in its own shape and are passed through, which is its best case."""

    name = "ThingsBoard"

    def __init__(self, folder: Path, cleanup: ExitStack, setting: Setting) -> None:
        super().__init__(folder, cleanup, setting)
        self.start_broker()
        (folder / "tb_gateway.json").write_text(json.dumps(self._gateway()))
        (folder / "mqtt.json").write_text(json.dumps(self._connector()))
        (folder / "data").mkdir()
        installed = installs.thingsboard()
        shutil.copy(next(installed.glob("lib/*/site-packages/thingsboard_gateway/config/logs.json")), folder)
        self.command = [installed / "bin/python", "-c", _THINGSBOARD_MAIN]
        self.start()

    def payload(self, device: int, samples: list[Sample]) -> bytes:
        native = [{"ts": each["ts"], "values": {name: each[name] for name in VALUES}} for each in samples]
        return compact(native if self.setting.samples_each > 1 else native[0])

    def _gateway(self) -> object:
        limits = ("rateLimits", "dpRateLimits", "messagesRateLimits")
        limits += ("deviceRateLimits", "deviceDpRateLimits", "deviceMessagesRateLimits")
        cloud = {
            "host": "127.0.0.1",
            "port": self.link.port,
            "remoteShell": False,
            "remoteConfiguration": False,
            "statistics": {"enable": False},
            "maxPayloadSizeBytes": 65536,
            "minPackSendDelayMS": 50,
            "minPackSizeToSend": 500,
            "qos": 1,
            "security": {"type": "accessToken", "accessToken": "bench"},
            "reportStrategy": {"type": "ON_RECEIVED"},
        }
        storage = {"type": "file", "data_folder_path": "./data/", "max_file_count": 100}
        storage |= {"max_read_records_count": 1000, "max_records_per_file": 10_000}
        return {
            "thingsboard": cloud | dict.fromkeys(limits, "0:0"),
            "storage": storage,
            "grpc": {"enabled": False},
            "connectors": [{"type": "mqtt", "name": "mqtt", "configuration": "mqtt.json"}],
        }

    def _connector(self) -> object:
        broker = {"host": "127.0.0.1", "port": self.port, "clientId": "tb", "version": 5}
        broker |= {
            "maxMessageNumberPerWorker": 10,
            "maxNumberOfWorkers": 1,
            "security": {"type": "anonymous"},
        }
        broker |= {"cleanSession": False, "cleanStart": False, "sessionExpiryInterval": 86_400}
        device = {"deviceNameExpressionSource": "topic", "deviceNameExpression": "(?<=sensor/)(.*?)(?=/data)"}
        device |= {"deviceProfileExpressionSource": "constant", "deviceProfileExpression": "default"}
        converter = {"type": "json", "deviceInfo": device, "attributes": [], "timeseries": "*"}
        mapping = {"topicFilter": "sensor/+/data", "subscriptionQos": 1, "converter": converter}
        return {"name": "mqtt", "id": "bench", "logLevel": "INFO", "broker": broker, "mapping": [mapping]}
