"""Between rounds of faults: the tiers must come to agree with the ledger, and then follow an operator."""

import time
from contextlib import suppress
from math import isnan

import httpx2

from chaos.controls import ALERT_OF, INPUTS, OUTPUT_OF, REFUSED_LAYER, cloud_rule, layer_toml

_POLL_S = 0.25
# The default grace time, and a minute at each end for the agent's own readings.
_SILENCE_S = 300


class Checks:
    def __init__(self, installation, patience_s):
        self._installation, self._site, self._patience_s = installation, installation.site, patience_s

    def agree(self):
        """No fault lasts and no input changes, except that sensors may stay dead."""
        self._await(self._differences, _SILENCE_S * any(map(_left_to_silence, self._installation.devices)))
        self._installation.note_raised()

    def repair(self):
        """Mend the sensors and reset the latches. Each output must then switch on, when its input allows."""
        for device in self._installation.devices:
            for name in INPUTS:
                if name == "flame" or device.ledger.state(name) == "dead":
                    device.ledger.set(name, "low")
        self._await(lambda: [each for device in self._installation.devices for each in self._reset(device)])

    def push(self):
        """A new version of each device's pushed rule."""
        for device in self._installation.devices:
            self._put(device, layer_toml(device.ledger.version + 1))
        self._await(self._not_yet_running)
        for device in self._installation.devices:
            device.ledger.version += 1
            device.ledger.confirmed.append(time.time_ns())

    def push_refused(self, devices):
        """With the latch and the pushed rule tripped, both of which the layer would take away."""
        for device in devices:
            for name in ("flame", "level"):
                device.ledger.set(name, "high")
        self._await(
            lambda: [
                ("orders_not_followed", f"{device.name} does not read its sensors")
                for device in devices
                if not (device.ledger.was_read("flame") and device.ledger.was_read("level"))
            ]
        )
        for device in devices:
            device.ledger.set("flame", "low")
            self._put(device, REFUSED_LAYER)
        self._await(lambda: self._not_yet("refused", devices))

    def _await(self, differences, extra_s=0):
        deadline = time.monotonic() + self._patience_s + extra_s
        found = [("orders_not_followed", "no answer")]
        while found and time.monotonic() < deadline:
            with suppress(httpx2.HTTPError):  # the first requests may meet connections that a fault has ended
                found = list(differences())
            time.sleep(_POLL_S)
        for field, text in found:
            self._installation.find(field, text)

    def _get(self, path):
        return self._site.api.get(f"/api/{path}").raise_for_status().json()

    def _put(self, device, toml):
        self._site.api.put(f"/api/devices/{device.name}/config", json={"toml": toml}).raise_for_status()

    def _not_yet_running(self):
        for each in self._kept_after_restore():  # the layer just pushed is newer than any that a device kept
            self._site.api.post(f"/api/recovery/differences/{each['id']}/discard")
        return self._not_yet("running", self._installation.devices)

    def _kept_after_restore(self):
        """What waits for an admin. If the gateway has lost a layer too, the cloud cannot get it back."""
        reply = self._site.api.get("/api/recovery")
        return reply.json()["differences"] if reply.is_success and reply.json() else []

    def _not_yet(self, state, devices):
        for device in devices:
            (progress,) = self._get(f"devices/{device.name}/config")["devices"]
            if progress["state"] != state:
                yield "orders_not_followed", f"{device.name}: its layer should be {state}: {progress}"

    def _reset(self, device):
        latched = self._get(f"devices/{device.name}")["latched"]
        waiting = any(each["state"] == "pending" for each in self._get(f"devices/{device.name}/commands"))
        for rule in () if waiting else latched:
            device.ledger.resets.append(time.time_ns())
            command = {"action": "reset", "target": rule, "valid_s": 10}
            self._site.post(f"/api/devices/{device.name}/commands", command)
        if latched or waiting:
            yield "orders_not_followed", f"{device.name}: {latched} cannot be reset"
        for name, output in OUTPUT_OF.items():
            if device.ledger.state(name) == "low" and not device.ledger.is_on(output):
                yield "outputs_stuck_off", f"{device.name}: {output} is off, and {name} is low"

    def _differences(self):
        gateway, at_gateway = self._get("gateways")[0], self._installation.firing_at_gateway()
        alerts = self._get("alerts?state=open")
        in_cloud = {(each["device"], each["rule"]) for each in alerts}
        # The cloud's disk is this computer's, which may well be filling.
        for each in (
            each for each in alerts if each["kind"] == "cloud" and not each["rule"].startswith("disk:")
        ):
            yield "alerts_left_open", f"the cloud's own {each['rule']} is still open"
        undecided = {name for each in self._kept_after_restore() for name in each["machines"]}
        yield from _undelivered(gateway)
        yield from _differing("the cloud", gateway["name"], in_cloud, set(), _faults_of(gateway))
        for device in self._installation.devices:
            status = self._get(f"devices/{device.name}")
            yield from _undelivered(status)
            if device.ledger.is_latched() and not status["latched"]:
                yield "alerts_missed", f"{device.name} does not report its latch"
            must, may = _expected(device, status)
            if device.name in undecided:
                may |= {"restore:newer"} if device.ledger.has_layer() else {"restore:newer", "agent:config"}
            by_cloud = _left_to_silence(device)
            yield from _differing("the gateway", device.name, at_gateway, must - by_cloud, may | by_cloud)
            yield from _differing("the cloud", device.name, in_cloud, must, may | _faults_of(status))


def _expected(device, status):
    """The alerts that must be open, and those that may be.

    What the device reports as latched counts too: its latch rule, or the hold for a lost record of latches.
    """
    ledger, must, may = device.ledger, set(status["latched"]), set()
    for name in INPUTS:
        rules = {ALERT_OF[name]} if name in ALERT_OF else set()
        if name == "door":
            rules.add(cloud_rule(device.name)["name"])
        if (state := ledger.state(name)) == "dead":
            must.add(f"sensor:{name}")
        # A plain alert stays as it was while its input is unknown, and an old card has an old limit.
        if (name, state) == ("door", "dead") or (name == "level" and not ledger.has_layer()):
            may |= rules
        elif state != "low":
            must |= rules
    return must, may


def _left_to_silence(device):
    """Missing values are no fault to an agent that has no rule on them. The cloud must raise that alert."""
    ledger = device.ledger
    gives_nan = ledger.state("level") == "dead" and isnan(ledger.episodes("level")[-1].value)
    return {"sensor:level"} if gives_nan and not ledger.has_layer() else set()


def _undelivered(status):
    if not status["online"]:
        yield "orders_not_followed", f"{status['name']} is offline"
    elif status["queue_bytes"]:
        yield "orders_not_followed", f"the queue of {status['name']} does not drain: {status['faults']}"


def _faults_of(status):
    """The cloud raises an alert for a fault that a machine has reported for some time."""
    return {f"fault:{part}" for part in status["faults"]}


def _differing(tier, machine, alerts, must, may):
    shown = {rule for owner, rule in alerts if owner == machine}
    for rule in sorted(must - shown):
        yield "alerts_missed", f"{machine}: {rule} is not open in {tier}"
    for rule in sorted(shown - must - may):
        yield "alerts_left_open", f"{machine}: {rule} is still open in {tier}"
