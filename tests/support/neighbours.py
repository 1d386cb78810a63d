"""What else lives at a site: other vendors' devices, MQTT subscribers, and a broker that the user runs."""

import getpass
import json
import ssl
import subprocess
import threading

import httpx2
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from prometheus_client.parser import text_string_to_metric_families

from support.site import free_port, need_mosquitto
from support.waiting import wait_for

PASSWORD = "correct horse"


def mosquitto_pub(port, user, topic, payload, *options):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    login = ["-u", user, "-P", PASSWORD] if user else []
    command = [
        "mosquitto_pub",
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
        *login,
        "-q",
        "1",
        "-t",
        topic,
        "-m",
        text,
    ]
    subprocess.run([*command, *options], check=True, timeout=30)


class Listener:
    """A subscriber that keeps everything it hears."""

    def __init__(self, port, user, *topics):
        self.heard = []
        subscribed = threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.username_pw_set(user, PASSWORD)
        self.client.reconnect_delay_set(1, 1)
        self.client.on_connect = lambda *_: self.client.subscribe([(topic, 0) for topic in topics])
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _c, _d, each: self.heard.append((each.topic, each.payload.decode()))
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def on(self, topic):
        return [payload for each, payload in list(self.heard) if each == topic]

    def latest(self, topic):
        return json.loads(self.on(topic)[-1]) if self.on(topic) else None


class OwnBroker:
    """Mosquitto as a user would run it, with no password."""

    def __init__(self, folder, settings=""):
        need_mosquitto()
        self.port = free_port()
        self._file, self._log = folder / "own-broker.conf", folder / "own-broker.log"
        head = f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n"
        self._file.write_text(head + settings)
        self.start()

    def start(self):
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(["/usr/sbin/mosquitto", "-c", self._file], stderr=log)
        wait_for(lambda: " running" in self._log.read_text(), "Mosquitto")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.kill()
        self.popen.wait()


def local_client(gateway, *, signed_in=True):
    """For the gateway's HTTPS port."""
    token = (gateway.folder / "local-token").read_text().strip()
    tls = ssl.create_default_context(cadata=json.loads((gateway.folder / "identity.json").read_text())["ca"])
    tls.check_hostname = False
    headers = {"Authorization": f"Bearer {token}"} if signed_in else {}
    url = f"https://127.0.0.1:{gateway.https_port}"
    return httpx2.Client(base_url=url, verify=tls, headers=headers, trust_env=False, timeout=30)


def metric(gateway, name, **labels):
    with local_client(gateway) as client:
        families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    wanted = f"sixc_gateway_{name}"
    return next((s.value for s in samples if s.name == wanted and labels.items() <= s.labels.items()), None)
