"""The faults. Each is a generator: it breaks something, yields while that lasts, and then mends it."""

import resource
import signal
import time
from contextlib import suppress
from functools import partial

import psutil

from chaos.controls import INPUTS
from chaos.inputs import DEATHS
from support.waiting import wait_for

_YEAR_S = 365 * 86_400
_STALE_S = 7
RESPITE_S = 2.5
"""A part gets this long between two faults. It keeps a thawed agent from being killed before it has saved."""
# Without the first a device has to be enrolled again. The second is a fault of its own.
_SPARED = ("identity.json", "outbox.")
CLOUD_RESTORE = "restored from a backup"
CARD_FAULTS = ("full card", "read-only card")


def menu(installation):
    """By what they strike, as only one fault strikes a part at a time."""
    gateway, cloud = installation.gateway, installation.cloud
    parts = {
        "gateway": {
            "SIGKILL": partial(_killed, gateway),
            "SIGSTOP": partial(_frozen, gateway),
            "full disk": partial(_full_disk, gateway),
            "clock jump": partial(_clock_jump, installation.skew_file("gateway")),
            "corrupt outbox": partial(_corrupt_outbox, installation, gateway, None),
            "restored from an old copy": partial(_old_copy, installation),
            "SIGKILL of the broker": partial(_broker_signalled, installation, signal.SIGKILL),
            "SIGSTOP of the broker": partial(_broker_signalled, installation, signal.SIGSTOP),
        },
        "cloud": {
            "SIGKILL": partial(_killed, cloud),
            "SIGSTOP": partial(_frozen, cloud),
            "wrong clock": partial(_wrong_cloud_clock, installation),
            CLOUD_RESTORE: partial(_cloud_restored, installation),
        },
        "uplink": _link_faults(installation.uplink),
    }
    if installation.postgres:
        parts["database"] = {
            "SIGKILL": partial(_database_killed, installation.postgres),
            "SIGSTOP": partial(_database_frozen, installation.postgres),
        }
    else:
        parts["cloud"]["full disk"] = partial(_full_disk, cloud)
    for device in installation.devices:
        parts[f"link of {device.name}"] = _link_faults(device.link)
        parts[device.name] = {
            "SIGKILL": partial(_device_killed, device),
            "SIGSTOP": partial(_frozen, device.process),
            "full disk": partial(_full_disk, device.process),
            "clock jump": partial(_clock_jump, installation.skew_file(device.name)),
            "corrupt outbox": partial(_corrupt_outbox, installation, device.process, device),
            "damaged state files": partial(_damaged_state, device),
            "all files damaged": partial(_all_damaged, installation, device),
            "restored from an old copy": partial(_old_card, installation, device),
        }
        if device.card.is_mounted:
            parts[device.name]["full card"] = partial(_full_card, device)
            parts[device.name]["read-only card"] = partial(_read_only_card, device)
        parts[f"sensors of {device.name}"] = {
            f"dead sensor ({death})": partial(_dead_sensor, device.ledger, death) for death in DEATHS
        }
    return parts


def _link_faults(proxy):
    def fault(strike, random):
        strike(random)
        yield
        proxy.heal()

    return {
        "cut": partial(fault, lambda _: proxy.cut()),
        "half-open": partial(fault, lambda _: proxy.go_silent()),
        "delayed": partial(fault, lambda random: setattr(proxy, "delay_s", random.uniform(0.05, 0.5))),
        "throttled": partial(
            fault, lambda random: setattr(proxy, "bytes_per_s", random.randint(2000, 20_000))
        ),
    }


def _restart(process, ready):
    """Wait until it runs, or the next fault might find nothing to strike."""
    before = process.log.count(ready)
    process.start()

    def is_up():
        if process.popen.poll() is not None:
            # With its database away the cloud exits, and its service would start it again.
            assert "cannot open postgresql" in process.log.splitlines()[-1], process.log[-3000:]
            process.start()
        return process.log.count(ready) > before

    wait_for(is_up, f"{process.log_file.name} to restart", timeout=180)


def _restart_tier(process):
    _restart(process, "the cloud is at" if process.arguments[0] == "cloud" else "devices reach this gateway")


def _restart_device(device):
    device.start()
    wait_for(lambda: device.is_measuring() or not device.is_running(), f"{device.name} to start", timeout=180)


def _kill_device(device):
    device.kill()
    device.make_safe()


def _killed(process, _random):
    process.kill()
    yield
    _restart_tier(process)


def _device_killed(device, _random):
    _kill_device(device)
    yield
    _restart_device(device)


def _trip_latch(device):
    """While the card takes no writes. The flame is gone again afterwards, so only the latch remembers it."""
    device.ledger.set("flame", "high", unless_dead=True)
    time.sleep(RESPITE_S)
    device.ledger.set("flame", "low", unless_dead=True)


def _full_card(device, _random):
    began = time.time_ns()
    device.card.fill()
    _trip_latch(device)
    device.kill()
    device.ledger.unwritten.append((began, time.time_ns()))
    device.card.fill()
    device.make_safe()
    _start_without_writing(device)
    yield
    device.card.free()
    if not device.is_running():
        _kill_device(device)
        _restart_device(device)


def _read_only_card(device, random):
    """A file system cannot be remounted while a file is open for writing, so the agent is killed first."""
    device.kill()
    began = time.time_ns()
    device.card.remount("ro")
    device.make_safe()
    if random.random() < 0.5:
        device.forget_ram()
    _start_without_writing(device)
    _trip_latch(device)
    yield
    _kill_device(device)
    device.ledger.unwritten.append((began, time.time_ns()))
    device.card.remount("rw")
    _restart_device(device)


def _start_without_writing(device):
    _restart_device(device)
    device.unrecorded.add(len(device.counts) - 1)


def _damaged_state(device, random):
    """Some of the files in its data folder, whichever it has, are cut short or overwritten."""
    _kill_device(device)
    files = _state_files(device)
    _damage(device, random.sample(files, random.randint(1, len(files))), random)
    yield
    _restart_device(device)


def _all_damaged(installation, device, random):
    """No copy of a latch or of a pushed layer is left."""
    device.power_off()
    _destroy_outbox(installation, device.process, device, random)
    _damage(device, _state_files(device), random)
    yield
    _restart_device(device)


def _state_files(device):
    files = sorted(each for each in device.process.folder.iterdir() if each.is_file())
    return [each for each in files if each.stat().st_size and not each.name.startswith(_SPARED)]


def _damage(device, files, random):
    names = {each.name for each in files}
    if "config.json" in names:
        device.ledger.damages.append(time.time_ns())
    if "runs.json" in names:
        device.unrecorded.update(range(len(device.counts)))
    for file in files:
        content = file.read_bytes()
        file.write_bytes(random.choice([b"", content[: len(content) // 2], random.randbytes(len(content))]))


def _old_card(installation, device, _random):
    device.power_off()
    installation.forfeit(device.process.folder, device)
    device.ledger.old_cards.append(time.time_ns())
    device.unrecorded.update(range(len(device.counts)))
    device.old_copy.swap()
    yield
    _restart_device(device)


def _dead_sensor(ledger, death, random):
    """One in three stays dead until the next check."""
    name = random.choice(INPUTS)
    ledger.set(name, death)
    time.sleep(_STALE_S)
    yield
    if random.random() > 1 / 3:
        ledger.set(name, "low")


def _frozen(process, _random):
    process.popen.send_signal(signal.SIGSTOP)
    yield
    process.popen.send_signal(signal.SIGCONT)


def _broker_signalled(installation, number, _random):
    broker = installation.broker()
    broker.send_signal(number)
    yield
    with suppress(psutil.NoSuchProcess):
        broker.send_signal(signal.SIGCONT)


def _database_killed(postgres, _random):
    postgres.kill()
    yield
    postgres.start()


def _database_frozen(postgres, _random):
    postgres.send_signal(signal.SIGSTOP)
    yield
    postgres.send_signal(signal.SIGCONT)


def _full_disk(process, _random):
    """Every write to a file fails. Unlike a small file system, this needs no root."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    _limit_files(process, (0, usual[1]))
    yield
    _limit_files(process, usual)


def _limit_files(process, limits):
    if process.popen.poll() is None:  # an agent that has exited is a finding, and must not end the run
        resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, limits)


def _clock_jump(file, random):
    """It stays, until the next jump."""
    file.write_text(str(_skew_s(random)))
    yield


def _wrong_cloud_clock(installation, random):
    installation.cloud_skews.add(skew_s := _skew_s(random))
    installation.skew_file("cloud").write_text(str(skew_s))
    time.sleep(RESPITE_S)
    yield
    installation.skew_file("cloud").write_text("0")


def _skew_s(random):
    return random.choice([-1, 1]) * random.choice([7, 3600, 40 * _YEAR_S])


def _cloud_restored(installation, _random):
    """The backup is from before the newest layers were pushed."""
    wait_for(lambda: installation.site.api.get("/api/gateways").is_success, "the cloud's database")
    installation.restore_cloud()
    yield
    _restart_tier(installation.cloud)


def _corrupt_outbox(installation, process, device, random):
    _kill_device(device) if device else process.kill()
    _destroy_outbox(installation, process, device, random)
    yield
    _restart_device(device) if device else _restart_tier(process)


def _destroy_outbox(installation, process, device, random):
    installation.forfeit(process.folder, device)
    with (process.folder / "outbox.sqlite").open("r+b") as file:
        file.write(random.randbytes(4096))


def _old_copy(installation, _random):
    installation.gateway.kill()
    installation.forfeit(installation.gateway.folder)
    installation.old_gateway.swap()
    yield
    _restart_tier(installation.gateway)
