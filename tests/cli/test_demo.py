"""`sixc demo`, as a newcomer runs it."""

import csv
import io
import re
import subprocess

from support.demo import channels, demo
from support.site import SIXC
from support.waiting import wait_for


def alert_states(client):
    return {(alert["device"], alert["rule"]): alert["state"] for alert in client.get("/api/alerts").json()}


def test_injected_fault_sounds_the_siren_and_raises_an_alert(tmp_path):
    with demo(tmp_path) as client:
        wait_for(
            lambda: (
                "health.score" in channels(client, "pump")
                and "system.cpu" in channels(client, "this-computer")
            )
        )
        assert channels(client, "pump")["pump.current"]["simulated"]
        assert not channels(client, "this-computer")["system.cpu"]["simulated"]
        assert alert_states(client) == {}
        assert client.get("/api/tags").json()[0]["devices"] == ["pump", "pump-2", "pump-3"]
        past = client.get("/api/devices/pump-3/export?channel=pump.flow").text
        assert len(past.splitlines()) > 1440
        wait_for(lambda: "outlook.value" in channels(client, "cold-room"), "a forecast")
        bytes_sent = client.get("/api/gateways/demo-site/site").json()["days"]

        bearer = {"Authorization": f"Bearer {(tmp_path / 'demo/admin-token').read_text().strip()}"}
        for device in ("pump", "cold-room"):
            fault = {"action": "set", "target": "inject_fault", "level": 1}
            assert client.post(f"/api/devices/{device}/commands", json=fault, headers=bearer).is_success

        expected = {("pump", "pump_fault"): "firing", ("cold-room", "too_warm"): "firing"}
        wait_for(lambda: expected.items() <= alert_states(client).items(), "both alerts")
        wait_for(lambda: channels(client, "pump")["siren"]["value"] == 1)
        wait_for(lambda: client.get("/api/gateways/demo-site/site").json()["days"] != bytes_sent)


def test_real_recording_trips_the_pin_and_the_alert_during_its_labelled_fault(tmp_path, recordings):
    file = recordings / "skab/valve1/12.csv"
    with file.open() as stream:
        played = list(csv.DictReader(stream, delimiter=";"))[400:]
    with demo(tmp_path, "--replay", file, "--ignore", "anomaly,changepoint", "--speed", "50") as client:

        def export(channel):
            return list(
                csv.DictReader(io.StringIO(client.get(f"/api/devices/replay/export?channel={channel}").text))
            )

        wait_for(lambda: len(export("machine.current")) == len(played), "the whole recording")
        rows, siren = export("machine.current"), export("siren")
        alerts = [alert for alert in client.get("/api/alerts").json() if alert["rule"] == "fault"]

    assert [float(row["machine.current"]) for row in rows] == [float(row["Current"]) for row in played]
    faulty = [row["time"] for row, original in zip(rows, played, strict=True) if float(original["anomaly"])]
    assert faulty[0] <= min(alert["fired_at"] for alert in alerts) <= faulty[-1]
    assert faulty[0] <= next(row["time"] for row in siren if row["siren"] == "1") <= faulty[-1]


def test_file_that_cannot_be_read_ends_the_demo_with_one_message(tmp_path):
    arguments = [*SIXC, "demo", "--replay", "missing.csv", "--data", tmp_path, "--listen", "127.0.0.1:0"]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert re.fullmatch(r"error: .*missing\.csv.*\n", done.stderr)
