"""`sixc TIER install` and `uninstall` under a root of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sixc.main import main
from sixc.services.host import Host
from sixc.services.software import install_packages
from sixc_core.trust.tokens import JoinToken

from support.services import build_wheel, offline_pip, unit_settings, vary_wheel

BOOT_CONFIG = "dtparam=audio=on\n[cm4]\notg_mode=1\n[all]\n"
DATABASE = "postgresql://sixc:hunter2@db/sixc"


def token(kind):
    return JoinToken(kind, ("https://127.0.0.1:1",), b"f" * 32, os.urandom(18)).text()


def tree(root):
    """Everything outside the releases, with when it was written."""
    paths = [path for path in root.rglob("*") if "release-" not in str(path.parent) and not path.is_dir()]
    return {str(path.relative_to(root)): path.lstat().st_mtime_ns for path in paths}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheels"))


@pytest.fixture(scope="module")
def pip(tmp_path_factory):
    return offline_pip(tmp_path_factory.mktemp("pip") / "libraries")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    (root / "boot/firmware").mkdir(parents=True)
    (root / "boot/firmware/config.txt").write_text(BOOT_CONFIG)
    return root


@pytest.fixture
def sixc(root, wheel, pip, monkeypatch, capsys):
    """Gives what the command printed, or raises SystemExit with its error."""
    for name, value in pip.items():
        monkeypatch.setenv(name, value)
    umask = os.umask(0o077)

    def run(tier, command, *arguments):
        source = ["--source", wheel] * (command == "install" and "--source" not in arguments)
        monkeypatch.setattr(
            sys, "argv", ["sixc", tier, command, *map(str, [*arguments, *source, "--root", root])]
        )
        with pytest.raises(SystemExit) as end:
            main()
        if end.value.code:
            raise end.value
        return capsys.readouterr().out

    yield run
    os.umask(umask)


@pytest.fixture
def no_pip(monkeypatch):
    """For tests of everything around the release, which takes seconds to install."""
    monkeypatch.setattr("sixc.services.software.pip_install", lambda *_: ["true"])
    monkeypatch.setattr("sixc.services.software.ask_version", lambda *_: ["true"])


def test_a_device_is_installed_once_from_its_wheel_and_never_from_an_index(sixc, root, wheel, monkeypatch):
    impostors = root.parent / "index"
    impostors.mkdir()
    vary_wheel(Path(shutil.copy(wheel, impostors)), "99.0")
    monkeypatch.setenv("PIP_FIND_LINKS", str(impostors))
    sixc("device", "install", "--join", token("device"))

    python = root / "opt/sixc/device/installed/bin/python"
    assert subprocess.check_output([python, "-m", "sixc", "--version"], text=True).strip() in wheel.name
    assert python.parent.stat().st_mode & 0o005 == 0o005
    assert 'driver = "system"' in (root / "etc/sixc/device/device.toml").read_text()

    before = tree(root)
    again = sixc("device", "install")
    assert tree(root) == before
    assert "pip install" not in again


def test_a_cloud_is_installed_from_a_backup_but_never_over_another(sixc, root, site):
    site.sixc("backup", backup := site.folder / "sixc.tar")
    sixc("cloud", "install", "--restore", backup)
    assert (root / "var/lib/sixc-cloud/admin-token").read_text().strip() == site.token
    with pytest.raises(SystemExit, match="already has"):
        sixc("cloud", "install", "--restore", backup)


def test_a_release_that_cannot_be_installed_leaves_the_service_as_it_was(sixc, root, wheel, tmp_path):
    broken = tmp_path / wheel.name
    broken.write_bytes(b"half a download")
    before = tree(root)
    with pytest.raises(SystemExit, match=r"pip install .* failed: .*invalid"):
        sixc("device", "install", "--source", broken)
    assert tree(root) == before


@pytest.mark.parametrize("tier", ["device", "gateway", "cloud"])
def test_the_installer_runs_with_no_extra_and_no_numpy(root, wheel, tier):
    """That is how pipx starts it, and on a 32-bit Pi NumPy needs a library that is not there yet."""
    command = ["-m", "sixc", tier, "install", "--dry-run", "--source", wheel, "--root", root]
    done = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "dry run" in done.stdout
    assert not imported & {"numpy", "psutil", "cryptography", "sixc_device", "sixc_gateway", "sixc_cloud"}


@pytest.mark.parametrize("status", ["", "installed"])
def test_the_systems_mosquitto_is_switched_off_unless_it_was_there_before(root, monkeypatch, capsys, status):
    (root / "usr/bin").mkdir(parents=True)
    for program in ("python3", "apt-get"):
        (root / "usr/bin" / program).touch()
    monkeypatch.setattr(Host, "ask", lambda *_: status)
    install_packages(Host(root, dry_run=True), "gateway", git=False)
    assert ("systemctl disable mosquitto" in capsys.readouterr().out) == (not status)


@pytest.mark.usefixtures("no_pip")
class TestAroundTheRelease:
    def test_systemd_accepts_every_unit(self, sixc, root):
        if not shutil.which("systemd-analyze"):
            pytest.skip("needs systemd-analyze: sudo apt install systemd")
        sixc("device", "install")
        sixc("gateway", "install", "--join", token("gateway"), "--mqtt", "[::]:8883")
        sixc("cloud", "install", "--listen", ":443", "--certificate", "/etc/a.pem", "--key", "/etc/a.key")
        shutil.copytree("/lib/systemd/system", root / "usr/lib/systemd/system", symlinks=True)
        # It looks for each program inside the root.
        for program in ("usr/bin/python3", "opt/sixc/device/installed/bin/python"):
            (root / program).parent.mkdir(exist_ok=True)
            (root / program).unlink(missing_ok=True)
            (root / program).touch(0o755)
        units = sorted(unit.name for unit in root.glob("etc/systemd/system/sixc-*"))
        done = subprocess.run(
            ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", f"--root={root}", *units],
            capture_output=True,
            text=True,
        )
        assert len(units) == 5
        assert (done.returncode, [line for line in done.stderr.splitlines() if "sixc" in line]) == (0, [])

    def test_a_card_that_is_not_mounted_is_not_called_ready(self, sixc):
        assert "Is the card mounted?" in sixc("device", "install")

    def test_the_agent_is_watched_made_safe_and_given_what_lgpio_needs(self, sixc, root):
        sixc("device", "install")
        unit = unit_settings(root, "sixc-device.service")
        assert (unit["Type"], unit["WatchdogSec"], unit["User"]) == ("notify", "10", "sixc-device")
        assert "device safe" in unit["ExecStopPost"]
        assert unit["WorkingDirectory"] == f"/var/lib/{unit['StateDirectory']}"
        assert unit["Environment"] == f"GPIOZERO_PIN_FACTORY=lgpio LG_WD={unit['WorkingDirectory']}"
        assert "m sixc-device gpio" in (root / "etc/sysusers.d/sixc-device.conf").read_text()
        assert "RuntimeWatchdogSec=15" in (root / "etc/systemd/system.conf.d/sixc-device.conf").read_text()
        assert (
            "include-system-site-packages = true"
            in (root / "opt/sixc/device/installed/pyvenv.cfg").read_text()
        )

    @pytest.mark.parametrize("tier", ["device", "gateway", "cloud"])
    def test_a_dry_run_changes_nothing_and_a_secret_is_in_one_private_file(self, sixc, root, tier):
        option, secret = ("--database", DATABASE) if tier == "cloud" else ("--join", token(tier))
        before = tree(root)
        rehearsal = sixc(tier, "install", option, secret, "--dry-run")
        assert "ExecStart=" in rehearsal
        assert tree(root) == before
        assert sorted(path.name for path in root.iterdir()) == ["boot"]

        assert secret not in rehearsal + sixc(tier, "install", option, secret)
        (holder,) = [path for path in map(root.joinpath, tree(root)) if secret.encode() in path.read_bytes()]
        assert (holder.name, holder.stat().st_mode & 0o777) == ("environment", 0o600)

        before = tree(root)
        assert "remove" in sixc(tier, "uninstall", "--purge", "--dry-run")
        assert tree(root) == before

    def test_a_second_install_changes_only_what_it_names(self, sixc, root):
        sixc(
            "cloud",
            "install",
            "--database",
            DATABASE,
            "--public-url",
            "https://a.example",
            "--listen",
            ":443",
        )
        environment = root / "etc/sixc/cloud/environment"
        environment.write_text(environment.read_text() + "https_proxy=http://proxy:3128\n")
        sixc("cloud", "install", "--listen", "")
        assert unit_settings(root, "sixc-cloud.service")["ExecStart"].endswith(
            "--data /var/lib/sixc-cloud --public-url https://a.example"
        )
        assert environment.read_text() == f"SIXC_DATABASE='{DATABASE}'\nhttps_proxy=http://proxy:3128\n"
        before = tree(root)
        sixc("cloud", "install")
        assert tree(root) == before

    def test_a_config_is_copied_with_the_files_it_names_and_then_kept(self, sixc, root, tmp_path):
        (tmp_path / "models").mkdir()
        (tmp_path / "models/pump.tflite").write_bytes(b"model")
        (tmp_path / "my.toml").write_text('[models.health]\nfile = "models/pump.tflite"\n')
        sixc("device", "install", tmp_path / "my.toml")
        sixc("device", "install")
        assert (root / "etc/sixc/device/models/pump.tflite").read_bytes() == b"model"
        assert "models.health" in (root / "etc/sixc/device/device.toml").read_text()
        assert (root / "etc/sixc/device").stat().st_mode & 0o007 == 0

    @pytest.mark.parametrize(("own", "broker"), [("", "mosquitto"), ('broker = "embedded"\n', "embedded")])
    def test_a_gateway_uses_mosquitto_unless_its_config_says_otherwise(
        self, sixc, root, tmp_path, own, broker
    ):
        (tmp_path / "g.toml").write_text(f'{own}flush = "60s"\n')
        sixc("gateway", "install", tmp_path / "g.toml", "--join", token("gateway"))
        assert (root / "etc/sixc/gateway/gateway.toml").read_text() == f'broker = "{broker}"\nflush = "60s"\n'

    def test_uninstall_keeps_the_data_and_the_other_tier_and_purge_leaves_nothing(self, sixc, root):
        sixc("device", "install")
        sixc("gateway", "install", "--join", token("gateway"))
        (root / "var/lib/sixc-device/releases/0.2.0-1").mkdir(parents=True)
        (root / "var/lib/sixc-device/identity.json").touch()
        sixc("device", "uninstall")
        assert [name for name in sorted(tree(root)) if "device" in name or "levels" in name] == [
            "etc/sixc/device/device.toml",
            "etc/sixc/device/environment",
            "var/lib/sixc-device/identity.json",
        ]
        assert (root / "usr/local/bin/sixc").exists()
        for tier in ("device", "gateway", "cloud"):
            sixc(tier, "uninstall", "--purge")
        assert list(tree(root)) == ["boot/firmware/config.txt"]
        assert (root / "boot/firmware/config.txt").read_text() == BOOT_CONFIG

    def test_boot_levels_follow_the_agent_and_apply_to_every_model(self, sixc, root):
        config = root / "boot/firmware/config.txt"
        config.write_bytes(b"# caf\xe9\r\n[cm4]\r\notg_mode=1")
        sixc("device", "install")
        sixc("device", "install")
        assert config.read_bytes().startswith(b"# caf\xe9\r\n[cm4]\r\notg_mode=1\n[all]\n")
        assert config.read_bytes().count(b"include sixc-levels.txt\n") == 1

        listed = root / "var/lib/sixc-device/boot-levels.json"
        listed.parent.mkdir(parents=True)
        listed.write_text(json.dumps({22: True, 17: False, 50: True}))
        sixc("device", "boot-levels")
        levels = root / "boot/firmware/sixc-levels.txt"
        assert levels.read_text().splitlines()[1:] == ["gpio=17=op,dl,pd", "gpio=22=op,dh,pu"]

        listed.write_text(json.dumps({"17\nkernel=other": True}))
        with pytest.raises(SystemExit, match=r"is not a list of pins and levels$"):
            sixc("device", "boot-levels")
        assert "kernel" not in levels.read_text()

    @pytest.mark.parametrize(
        ("arguments", "toml", "message"),
        [
            (["gateway"], None, "add --join"),
            (["device", "--join", token("gateway")], None, "this token joins a gateway"),
            (["device", "--source", "sixc"], None, "is not a source of sixc"),
            (["device", "--source", "/nowhere/sixc-1.0-py3-none-any.whl"], None, "cannot read"),
            (["device"], "[sensors", "not valid TOML"),
            (["device"], '[models.a]\nfile = "gone.tflite"', "gone.tflite: No such file"),
            (["device"], '[models.a]\nfile = "/home/pi/a.tflite"', "put it beside this file"),
            (["device"], '[models.a]\nfile = "../a.tflite"', "put it beside this file"),
            (["cloud", "--public-url", "https://a/\nExecStartPre=x"], None, "special characters"),
            (["cloud", "--database", "a'\nLD_PRELOAD=x"], None, "cannot hold quotes"),
            (["cloud", "--key", "a.key"], None, "go together"),
        ],
    )
    def test_a_mistake_is_named_before_anything_changes(self, sixc, root, tmp_path, arguments, toml, message):
        (tmp_path / "d.toml").write_text(toml or "")
        with pytest.raises(SystemExit, match=message):
            sixc(arguments[0], "install", *arguments[1:], *[tmp_path / "d.toml"] * bool(toml))
        assert list(tree(root)) == ["boot/firmware/config.txt"]
