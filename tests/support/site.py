"""A cloud, gateways and devices as real processes on loopback, joined the way a user joins them."""

import csv
import io
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import httpx2
import pytest

from support.ports import free_port
from support.postgres import ON_POSTGRES, chosen_database
from support.waiting import wait_for

SIXC = [sys.executable, "-m", "sixc"]
BROKERS = ["embedded", "mosquitto"]


def need_mosquitto():
    if not shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("needs Mosquitto: sudo apt install mosquitto")


class Process:
    """One tier. It can be killed and started again with the same arguments."""

    def __init__(self, arguments, folder, environment):
        self.arguments = [str(argument) for argument in arguments]
        self.folder = folder
        self.environment = environment
        self.log_file = folder.with_name(f"{folder.name}.log")
        self.start()

    def start(self):
        with self.log_file.open("a") as log:
            self.popen = subprocess.Popen(
                [*SIXC, *self.arguments],
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
                env=self.environment,
            )

    @property
    def log(self):
        return self.log_file.read_text()

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log, f"{text!r} in {self.log_file}")

    def wait(self):
        return self.popen.wait(120)

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.popen.kill()
        self.wait()


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.environment = os.environ | {
            "GPIOZERO_PIN_FACTORY": "mock",
            "XDG_CONFIG_HOME": str(folder / "config"),
        }
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, failed, *_):
        for process in self.processes:
            process.kill()
            print(f"--- {process.log_file.name}\n{process.log}")
        self.api.close()
        assert failed or not any("Traceback" in process.log for process in self.processes)

    def launch(self, name, *arguments):
        folder = self.folder / name
        self.processes.append(Process([*arguments, "--data", folder], folder, self.environment))
        return self.processes[-1]

    def start_cloud(self, *options):
        if ON_POSTGRES and "--database" not in options:
            options = (*options, "--database", chosen_database(self.folder / "cloud"))
        self.cloud = self.launch("cloud", "cloud", "run", "--listen", f"127.0.0.1:{self.port}", *options)
        self.wait_for_cloud()
        self.token = (self.cloud.folder / "admin-token").read_text().strip()
        self.api.headers["Authorization"] = f"Bearer {self.token}"
        self.environment |= {"SIXC_URL": self.url, "SIXC_TOKEN": self.token}
        return self.cloud

    def wait_for_cloud(self):
        def answers():
            assert self.cloud.popen.poll() is None, self.cloud.log
            with suppress(httpx2.TransportError):
                return self.api.get("/healthz").is_success

        wait_for(answers, "the cloud")

    def enroll(self, kind, name, **fields):
        return self.post(f"/api/{kind}s", {"name": name, **fields})["token"]

    def start_gateway(self, name="plant", broker="embedded", settings="", host="127.0.0.1", folder=None):
        if broker == "mosquitto":
            need_mosquitto()
        file = self.folder / f"{name}.toml"
        flush = "" if "flush" in settings else 'flush = "1s"\n'  # the default would only make tests wait
        file.write_text(f'broker = "{broker}"\n{flush}{settings}')
        mqtt_port, https_port = free_port(), free_port()
        addresses = ["--mqtt", f"{host}:{mqtt_port}", "--http", f"{host}:{https_port}"]
        gateway = self.launch(
            folder or name, "gateway", "run", file, "--join", self.enroll("gateway", name), *addresses
        )
        gateway.mqtt_port, gateway.https_port = mqtt_port, https_port
        gateway.wait_for_log("connected to the cloud")
        gateway.wait_for_log("connected to the site's broker")
        wait_for(
            lambda: any(each["name"] == name and each["online"] for each in self.get("/api/gateways")), name
        )
        return gateway

    def start_device(self, name, toml, *options, gateway="plant", folder=None):
        file = self.folder / f"{name}.toml"
        file.write_text(toml)
        token = self.enroll("device", name, gateway=gateway)
        return self.launch(folder or name, "device", "run", file, "--join", token, *options)

    def sixc(self, *arguments, check=True, **options):
        command = [*SIXC, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=120, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, done.stderr
        return done

    def get(self, path, **query):
        return _checked(self.api.get(path, params=query)).json()

    def post(self, path, body=None):
        return _checked(self.api.post(path, json=body)).json()

    def device(self, name):
        return self.get(f"/api/devices/{name}")

    def value(self, device, channel):
        return self.device(device)["channels"].get(channel, {}).get("value")

    def export(self, device, *channels):
        """The rows as dicts of text; none while the channels are unknown."""
        reply = self.api.get(f"/api/devices/{device}/export", params={"channel": channels})
        return [] if reply.status_code == 404 else list(csv.DictReader(io.StringIO(_checked(reply).text)))


def _checked(reply):
    assert reply.is_success, reply.text
    return reply
