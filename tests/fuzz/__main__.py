import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz.targets import TARGETS
from support.model_fleet import model_file
from support.site import Site
from support.waiting import wait_for

# The first never ends. The second would have the cloud send to made-up addresses.
_LEFT_OUT = "/api/live|/api/notification"
_SETTINGS = """
[parameters]
"path.name" = "pump"
"query.channel" = "pump.flow"
"query.device" = "pump"
"path.model" = "health"
"path.model_id" = "{model}"
"path.training_id" = 1
"path.rollout_id" = 1
"path.label_id" = 1
"body.devices" = ["pump"]
"body.model" = "{model}"
"""


def fuzz_parser(name, seconds):
    command = [sys.executable, "-m", "fuzz.parser", name, f"-max_total_time={seconds}"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        print(f"{name} has failed:\n{done.stdout[-3000:]}{done.stderr[-800:]}")
    else:
        print(
            f"{name}: {int(re.search(r'executed_units: (.*)', done.stderr)[1]):,} inputs, no finding",
            flush=True,
        )
    return done.returncode


def fuzz_api(settings, routes):
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        site.start_cloud()
        site.start_gateway()
        site.start_device("pump", '[sensors.pump]\ndriver = "simulated_pump"\n[outputs.siren]\npin = 17')
        wait_for(lambda: site.value("pump", "pump.flow"))
        model = site.api.post("/api/models", content=model_file(1)).json()["id"]
        (site.folder / "schemathesis.toml").write_text(settings.format(model=model))
        command = [
            *(
                Path(sys.executable).with_name("schemathesis"),
                "run",
                f"{site.url}/openapi.json",
                "--seed",
                "1",
            ),
            *("--header", f"Authorization: Bearer {site.token}", "--exclude-path-regex", _LEFT_OUT),
            *("--checks", "not_a_server_error,response_schema_conformance", "--max-examples", "25"),
            *("--request-timeout", "30"),  # enrolling waits 10 s for a gateway that has not started
            *(["--include-path-regex", routes] if routes else []),
            *(["--exclude-method", "DELETE"] if settings else []),
        ]
        return subprocess.run(command, cwd=folder).returncode


options = argparse.ArgumentParser(prog="make fuzz")
options.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)} and api")
options.add_argument("--seconds", type=int, default=60, help="for each parser")
options.add_argument("--routes", help="a regular expression, for only some of the API")
chosen = options.parse_args()
results = [
    # Once with made-up names, and once with those of a real device and model.
    fuzz_api("", chosen.routes) or fuzz_api(_SETTINGS, chosen.routes)
    if name == "api"
    else fuzz_parser(name, chosen.seconds)
    for name in chosen.targets or [*TARGETS, "api"]
]
sys.exit(any(results))
