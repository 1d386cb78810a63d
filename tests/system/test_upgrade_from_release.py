"""The last release, installed on all three tiers, is upgraded to this checkout by the manual's steps."""

import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import numpy as np
import pytest

from support.ports import free_port
from support.services import CHECKOUT, Service, build_wheel, offline_pip, vary_wheel
from support.site import Site, need_mosquitto
from support.waiting import wait_for

RELEASED, NEW = "276e28b", "90.0"
MODEL = CHECKOUT / "tests/formats/model-1.tflite"
CYCLE = 10
"""The model's inputs repeat after this many rows, and so do its scores once it has warmed up."""
WARM_UP = 40
CONFIG = """
flush = "100ms"
[sensors.rig]
driver = "replay"
file = "rig.csv"
speed = 20
[outputs.heater]
pin = 17
"""


@pytest.fixture
def released(tmp_path):
    """Its source tree."""
    archive = subprocess.run(["git", "archive", RELEASED], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASED}, which a shallow clone lacks: git fetch --unshallow")
    (tree := tmp_path / "released").mkdir()
    subprocess.run(["tar", "x"], cwd=tree, input=archive.stdout, check=True)
    return tree


class Downloads(ThreadingHTTPServer):
    """Serves wheels, and keeps a machine waiting for one until the test has filled that machine's queue."""

    def __init__(self, folder):
        self.asked, self.allowed = threading.Event(), threading.Event()
        super().__init__(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}"

    def finish_request(self, *request):
        self.asked.set()
        self.allowed.wait()
        super().finish_request(*request)


class Installation:
    def __init__(self, site, released, cleanup):
        self.site, self._released, self._cleanup = site, released, cleanup
        self.old_wheel = build_wheel(site.folder / "old", released)
        self.new_wheel = vary_wheel(build_wheel(site.folder / "new"), NEW)
        self._pip = offline_pip(site.folder / "libraries") | {"no_proxy": "127.0.0.1", "PIP_TIMEOUT": "600"}
        self.downloads = cleanup.enter_context(Downloads(self.new_wheel.parent))
        threading.Thread(target=self.downloads.serve_forever).start()
        cleanup.callback(self.downloads.shutdown)
        cleanup.callback(self.downloads.allowed.set)

    def old_sixc(self, *arguments, **options):
        packages = [str(each.parent) for each in self._released.glob("*/sixc*")]
        code = f"import sys; sys.path[:0] = {packages}; import sixc.__main__"
        command = [sys.executable, "-c", code, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.site.environment | self._pip, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stderr

    def install_cloud(self):
        site, root = self.site, self.site.folder / "cloud"
        listen = site.url.removeprefix("http://")
        self.old_sixc("cloud", "install", "--listen", listen, "--root", root, "--source", self.old_wheel)
        cloud = self._service(root, "cloud")
        self.start_cloud(cloud)
        token = (cloud.data / "admin-token").read_text().strip()
        site.api.headers["Authorization"] = f"Bearer {token}"
        site.environment |= {"SIXC_URL": site.url, "SIXC_TOKEN": token}
        return cloud

    def upgrade_cloud(self, cloud):
        self.old_sixc("backup", self.site.folder / "backup.tar")
        cloud.stop()
        command = [sys.executable, "-m", "sixc", "cloud", "install", "--root", cloud.root]
        environment = self.site.environment | self._pip
        subprocess.run([*command, "--source", self.new_wheel], env=environment, check=True)
        return self._service(cloud.root, "cloud")

    def start_cloud(self, cloud):
        def answers():
            with suppress(httpx2.TransportError):
                return self.site.api.get("/healthz").is_success

        cloud.start()
        wait_for(answers, "the cloud")

    def install(self, tier, name, *options, **fields):
        root, token = self.site.folder / tier, self.site.enroll(tier, name, **fields)
        places = ["--root", root, "--source", self.old_wheel, "--upgrades-from", self.downloads.url]
        self.old_sixc(tier, "install", *options, *places, "--join", "-", input=token)
        service = self._service(root, tier)
        service.tune(settle_s=0.5)
        service.start()
        wait_for(lambda: self.site.get(f"/api/{tier}s")[0]["online"], name)
        return service

    def upgrade(self, service, name, next_tier):
        """It switches over with a full queue, and leaves the next tier stopped."""
        self.downloads.asked.clear()
        self.downloads.allowed.clear()
        self.site.sixc("upgrade", NEW, f"--{service.tier}", name, "--no-wait")
        wait_for(self.downloads.asked.is_set, f"{name} to take up the upgrade")
        next_tier.stop()
        self.fill_queue(service)
        self.downloads.allowed.set()
        wait_for(lambda: "no link to the" in service.log.partition("restarting")[2], "its trial")

    def fill_queue(self, service):
        def queued():
            """In a copy, as the service holds a lock. One that is made during a commit may be torn."""
            shutil.rmtree(copy := self.site.folder / "copy", ignore_errors=True)
            copy.mkdir()
            with suppress(OSError, sqlite3.DatabaseError):
                for file in service.data.glob("outbox.sqlite*"):
                    shutil.copy(file, copy)
                with closing(sqlite3.connect(copy / "outbox.sqlite")) as database:
                    return database.execute("SELECT count(*) >= 20 FROM records").fetchone()[0]

        wait_for(queued, f"the {service.tier}'s queue to fill")

    def _service(self, root, tier):
        service = Service(root, tier, self.site.environment | self._pip)
        self._cleanup.callback(lambda: print(f"--- {tier}\n{service.log}"))
        self._cleanup.callback(service.stop, signal.SIGKILL)
        return service


@pytest.fixture
def installation(tmp_path, released):
    need_mosquitto()
    with Site(tmp_path) as site, ExitStack() as cleanup:
        yield Installation(site, released, cleanup)


def write_config(folder):
    cycle = np.random.default_rng(0).normal(size=(CYCLE, 2)).round(3)
    rows = (f"{1_760_000_000 + n},{n},{cycle[n % CYCLE, 0]},{cycle[n % CYCLE, 1]}" for n in range(20_000))
    (folder / "rig.csv").write_text("\n".join(["time,serial,a,b", *rows]))
    (folder / "device.toml").write_text(CONFIG)
    return folder / "device.toml"


def serials(site):
    return [round(float(row["rig.serial"])) for row in site.export("pump", "rig.serial")]


def next_cycle_of_scores(site):
    """By the row's place in the cycle."""

    def cycle():
        rows = site.export("pump", "rig.serial", "health.score")
        scores = [(round(float(row["rig.serial"])), row["health.score"]) for row in rows if row["rig.serial"]]
        scores = [(serial % CYCLE, float(score)) for serial, score in scores if serial > after and score]
        return len(scores) >= WARM_UP + CYCLE and dict(scores[WARM_UP : WARM_UP + CYCLE])

    after = serials(site)[-1]
    return wait_for(cycle, "the model's scores")


def is_whole(site):
    status = site.device("pump")
    return not any(status[key] for key in ("queue_bytes", "awaited", "lost", "gaps_after"))


def wait_for_upgrade(site, number):
    wait_for(lambda: site.get(f"/api/upgrades/{number}")["state"] == "done", "the end of the upgrade")


def check_that_it_obeys(site):
    """A config and a command reach the device, and its answers come back."""
    (layer := site.folder / "layer.toml").write_text('[derived.level]\nvalue = "rig.serial * 0 + 7"')
    site.sixc("config", "push", layer, "pump")
    wait_for(lambda: site.value("pump", "level") == 7, "the pushed channel")
    site.sixc("set", "pump", "heater", "on")


@pytest.mark.timeout(600)
def test_every_reading_arrives_once_and_the_model_gives_the_same_scores(installation):
    site = installation.site
    cloud = installation.install_cloud()
    ports = ["--mqtt", f"127.0.0.1:{free_port()}", "--http", f"127.0.0.1:{free_port()}"]
    gateway = installation.install("gateway", "plant", *ports)
    device = installation.install("device", "pump", write_config(site.folder), gateway="plant")
    wait_for(lambda: serials(site), "readings")
    installation.old_sixc("model", "deploy", MODEL, "--name", "health", "--to", "pump", "--wait")
    scores, models = next_cycle_of_scores(site), site.device("pump")["models"]
    assert len(set(scores.values())) > 1

    cloud = installation.upgrade_cloud(cloud)
    installation.fill_queue(gateway)
    installation.start_cloud(cloud)

    installation.upgrade(gateway, "plant", cloud)
    installation.start_cloud(cloud)
    wait_for_upgrade(site, 1)
    check_that_it_obeys(site)
    assert site.device("pump")["version"] != NEW

    installation.upgrade(device, "pump", gateway)
    gateway.start()
    wait_for_upgrade(site, 2)
    assert (site.device("pump")["version"], site.device("pump")["models"]) == (NEW, models)
    assert site.get("/api/gateways")[0]["version"] == NEW
    wait_for(lambda: is_whole(site), "the old release's readings")
    assert next_cycle_of_scores(site) == pytest.approx(scores)

    wait_for(lambda: is_whole(site), "every reading")
    stored = serials(site)
    assert stored == list(range(len(stored)))
    assert "Traceback" not in cloud.log + gateway.log + device.log
