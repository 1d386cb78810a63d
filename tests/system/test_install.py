"""sixc installed outside the checkout. The libraries come from uv's cache or the package index."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.demo import channels, demo
from support.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, requirement):
    run(find_uv_bin(), "venv", "--python", sys.executable, folder / "venv")
    python = folder / "venv/bin/python"
    run(find_uv_bin(), "pip", "install", "--python", python, "-c", CHECKOUT / "constraints.txt", requirement)
    return python


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_runs(tmp_path, request, source):
    url = request.getfixturevalue("wheel").as_uri() if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    python = install(tmp_path, f"sixc[all] @ {url}")
    with demo(tmp_path, command=[python.with_name("sixc")]) as client:
        wait_for(lambda: "pump.current" in channels(client, "pump"))
        assert "cold-room" in client.get("/").text


def test_device_extra_is_small_and_enough_for_the_agent(tmp_path, wheel):
    python = install(tmp_path, f"sixc[device] @ {wheel.as_uri()}")
    listed = json.loads(run(find_uv_bin(), "pip", "list", "--python", python, "--format", "json"))
    heavy = {"fastapi", "starlette", "uvicorn", "pandas", "scikit-learn", "scipy", "sqlalchemy", "amqtt"}
    assert not heavy & {package["name"].lower() for package in listed}
    run(python, "-c", "import sixc_device.agent; from sixc_models import Model", cwd=tmp_path)

    done = subprocess.run(
        [python.with_name("sixc"), "cloud", "run", "--data", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert f"{python} -m pip install 'sixc[cloud] @ {wheel.as_uri()}'" in done.stderr
