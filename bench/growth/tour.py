"""What to ask of each route and command. Any GET that is not named here is asked as it stands.

A tour leaves the installation much as it found it, so it can be repeated. Recovery does not, and comes last.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from bench.growth.installation import LAYER, MODEL, Installation
from sixc_cloud.machines.records import Kind
from sixc_core.data.durations import SECOND
from sixc_core.protocol import wire
from sixc_core.trust.identity import JoinRequest
from sixc_core.trust.keys import private_key
from sixc_core.trust.tokens import JoinToken, verifier
from sixc_models.runtime.container import attach_metadata, read_metadata

from support.cloud_app import PASSWORD

Ask = Callable[..., Any]
"""It takes `METHOD /path`, then the body, then the values for the path. It gives the answer's JSON."""

SIGN_IN_LINK = "/login/{secret}"
_SPARE_MODEL = attach_metadata(MODEL, read_metadata(MODEL) or b"")

_LOCAL = "it does not call the cloud"
_MODELS = "it works on files: see bench.models"
_ENDLESS = "it runs until it is stopped: see bench.scale and bench.pages"
UNTIMED = {
    "GET /api/live": _ENDLESS,
    "GET /static/{version}/{name}": "it sends a file as it is",
    "POST /welcome": "it works only while there is no user",
    "GET /welcome": "it works only while there is no user",
    **dict.fromkeys(
        ["POST /api/notification-targets/{target_id}/test", "sixc notify test"],
        "it waits for another service",
    ),
    **dict.fromkeys(["sixc demo", "sixc solo", "sixc cloud run"], _ENDLESS),
    **dict.fromkeys(["sixc cloud install", "sixc cloud uninstall", "sixc gateway", "sixc device"], _LOCAL),
    "sixc set-aside": _LOCAL,
    **{f"sixc model {word}": _MODELS for word in ("predict", "eval", "show", "bench", "wrap", "train")},
}
"""By the start of the name."""

QUERIES = {
    "/": ["", "q=pi-00"],
    "/compare": ["device=pump&device=pi-00-01&channel=pump.a"],
    "/api/alerts": ["", "state=open", "device=pump", "search=nothing", "from=-1h", "tag=line"],
    "/api/audit": ["", "search=nothing"],
    "/alerts": ["", "state=resolved"],
    "/devices/{name}/analysis": ["", "from=-1h"],
    "/api/devices/{name}/series": [
        "channel=pump.a",
        "channel=pump.a&from=-1d",
        "channel=door",
        "channel=vib.x",
    ],
    "/api/devices/{name}/waveform": ["channel=vib.x"],
    "/api/devices/{name}/statistics": ["", "from=-1h"],
    "/api/devices/{name}/export": ["from=-1h"],
    "/api/devices/{name}/labels": ["", "from=-1d"],
    "/api/models/{model_id}/backtest": ["device=pump&from=-1h"],
    "/api/models/{model_id}/backtest/series": ["device=pump&from=-1h"],
}


def path_values(site: Installation, path: str) -> dict[str, object]:
    """For a GET. An id that is not given here is 1."""
    name = "plant" if "/gateways/" in path else "pump"
    return {"name": name, "tag": "line", "model_id": site.model_id[:12], "command_id": site.command_id}


def change_by_api(site: Installation, ask: Ask, turn: int) -> None:
    for part in (_accounts, _alerts, _joining, _fleet, _deployments):
        part(site, ask, turn)


def _accounts(site: Installation, ask: Ask, turn: int) -> None:
    login = {"name": "guest", "password": PASSWORD}
    ask("POST /api/users", login)
    ask("PATCH /api/users/{name}", {"role": "operator"}, name="guest")
    token = ask("POST /api/login", login)["token"]
    ask("PUT /api/me/password", {"current": PASSWORD, "password": PASSWORD}, token=token)
    ask("POST /api/logout", token=token)
    ask("POST /login", form=login)
    ask("DELETE /api/users/{name}", name="guest")
    ask("DELETE /api/tokens/{token_id}", token_id=ask("POST /api/tokens", {"name": "script"})["id"])
    ask(f"GET {SIGN_IN_LINK}", secret=ask("POST /api/sign-in-links")["url"].rpartition("/")[2])


def _alerts(site: Installation, ask: Ask, turn: int) -> None:
    alert = {"alert_id": _fire(site, turn)}
    ask("POST /api/alerts/{alert_id}/acknowledge", **alert)
    ask("PUT /api/alerts/{alert_id}/verdict", {"verdict": False}, **alert)
    ask("DELETE /api/alerts/{alert_id}/verdict", **alert)
    ask("POST /api/alerts/{alert_id}/resolve", **alert)
    ask("PUT /api/alert-settings", {"grace_s": 600 + turn})
    ask("DELETE /api/mutes/{mute_id}", mute_id=ask("POST /api/mutes", {"tag": "line", "for_s": 60})["id"])
    target = ask("POST /api/notification-targets", {"name": "pager", "url": site.url.replace("http", "json")})
    ask("PATCH /api/notification-targets/{target_id}", {"all_clear": False}, target_id=target["id"])
    ask("DELETE /api/notification-targets/{target_id}", target_id=target["id"])
    rule = {"name": "low", "device": "pump", "when": "pump.a < -3"}
    ask("POST /api/rules/preview", rule)
    ask("POST /api/rules", rule)
    ask("PATCH /api/rules/{name}", {"for_s": 5}, name="low")
    ask("DELETE /api/rules/{name}", name="low")


def _joining(site: Installation, ask: Ask, turn: int) -> None:
    name, secret = f"stolen-{turn}", f"secret {turn}"
    public_key = private_key(site.folder / "gateway.key").public_key()
    pem = public_key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

    def request(kind: Kind) -> bytes:
        token = site.call("POST", f"{kind}s", {"name": name, "gateway": name})["token"]
        return msgspec.json.encode(JoinRequest(JoinToken.parse(token, kind).secret, verifier(secret), pem))

    gateway = ask("POST /join/gateway", content=request("gateway"))
    site.hello(name, wire.Site(wire.Entrance(("127.0.0.1",), 1, 2)))
    ask("POST /join/device", content=request("device"), token=f"{gateway['key']}.{secret}")
    ask("POST /api/devices/{name}/revoke", name=name)
    ask("POST /api/gateways/{name}/revoke", name=name)


def _fleet(site: Installation, ask: Ask, turn: int) -> None:
    for kind, where in (("device", {"gateway": "plant"}), ("gateway", {})):
        ask(f"POST /api/{kind}s", {"name": "new", **where})
        ask(f"PATCH /api/{kind}s/{{name}}", {"add_tags": ["spare"]}, name="new")
        ask(f"DELETE /api/{kind}s/{{name}}", name="new")
    ask("POST /api/devices/{name}/commands", {"action": "release", "target": "relay"})
    ask("PUT /api/devices/{name}/config", {"toml": f"{LAYER}# {turn}"})
    push = ask("PUT /api/tags/{tag}/config", {"toml": f"{LAYER}# {turn}"})["push"]
    _steer(ask, "config-pushes", push)
    ask("POST /api/config-pushes/{push_id}/rollback", push_id=push["id"])
    times = [site.now - n * SECOND - turn - 1 for n in range(1000)]
    readings = {
        "channels": [{"name": "pump.a", "period_ns": SECOND}],
        "time_ns": times,
        "values": [[0] * 1000],
    }
    ask("POST /api/devices/{name}/import", readings)
    minute = {"channels": ["pump.h"], "from": f"-{61 + turn}m", "to": f"-{60 + turn}m", "confirm": True}
    ask("POST /api/devices/{name}/delete?wait_s=0", minute)
    ask("PUT /api/storage/retention", {"raw_days": 900 + turn})
    label = ask("POST /api/devices/{name}/labels", {"start": "-9s", "end": "-1s", "label": "worn"})
    label = ask("PATCH /api/devices/{name}/labels/{label_id}", {"label": "normal"}, label_id=label["id"])
    ask("DELETE /api/devices/{name}/labels/{label_id}", label_id=label["id"])


def _deployments(site: Installation, ask: Ask, turn: int) -> None:
    upgrade = ask("POST /api/upgrades", {"version": "3.0", "tags": ["line"]})
    _steer(ask, "upgrades", upgrade)
    ask("POST /api/upgrades/{upgrade_id}/cancel", upgrade_id=upgrade["id"])
    model = ask("POST /api/models", content=_SPARE_MODEL)["id"]
    order = {"model": model, "name": "second", "tags": ["line"]}
    rollout = ask("POST /api/rollouts", order)
    _steer(ask, "rollouts", rollout)
    ask("POST /api/devices/{name}/models/{model}/rollback", model="second")
    ask("DELETE /api/devices/{name}/models/{model}", name="pi-00-01", model="second")
    ask("POST /api/rollouts/{rollout_id}/rollback", rollout_id=rollout["id"])
    ask("DELETE /api/models/{model_id}", model_id=model)
    training = ask("POST /api/trainings", {"tags": ["line"], "deploy": False})
    ask("POST /api/trainings/{training_id}/cancel", training_id=training["id"])
    ask("POST /api/trainings/{training_id}/deploy", training_id=2 + turn)
    schedule = ask("POST /api/retrainings", {"name": "health", "tag": "line"})
    training = ask("POST /api/retrainings/{retraining_id}/run", retraining_id=schedule["id"])
    site.call("POST", f"trainings/{training['id']}/cancel")
    ask("DELETE /api/retrainings/{retraining_id}", retraining_id=schedule["id"])


def recover_by_api(site: Installation, ask: Ask, turn: int) -> None:
    for page in ("/api/recovery", "/settings/recovery"):
        ask(f"GET {page}?restored")
    ask("POST /api/recovery/confirm", {"users": [f"user{turn}"]})
    for action, number in zip(("keep", "discard"), _undecided(site), strict=False):
        ask(f"POST /api/recovery/differences/{{difference_id}}/{action}", difference_id=number)


def recovery_command_lines(site: Installation) -> list[str]:
    kept, discarded, *_ = _undecided(site)
    return [f"recovery {rest}" for rest in ("show", "confirm --all", f"keep {kept}", f"discard {discarded}")]


def _undecided(site: Installation) -> list[int]:
    return [each["id"] for each in site.call("GET", "recovery")["differences"] if not each["accepted"]]


def _steer(ask: Ask, route: str, change: Any) -> None:
    for action in ("halt", "resume"):
        ask(f"POST /api/{route}/{{change_id}}/{action}", change_id=change["id"])


def _fire(site: Installation, turn: int) -> int:
    site.fire(10**9 + turn, device="pump", rule=f"turn{turn}")
    return int(site.call("GET", "alerts", rule=f"turn{turn}")[0]["id"])


def command_lines(site: Installation) -> list[str]:
    """To be run in order, in the installation's folder, with a password on stdin."""
    (site.folder / "layer.toml").write_text(f"{LAYER}# from a file")
    (site.folder / "log.csv").write_text("time,level\n2026-01-01T00:00:00Z,1\n2026-01-01T00:00:01Z,2\n")
    (site.folder / "model.tflite").write_bytes(_SPARE_MODEL)
    site.join("device", "stolen")
    ids = {
        "alert": _fire(site, 100),
        "mute": site.call("POST", "mutes", {"device": "pump", "for_s": 60})["id"],
        "token": site.call("POST", "tokens", {"name": "script"})["id"],
        "model": site.model_id[:12],
        "spare": site.admin.post("/api/models", content=_SPARE_MODEL).json()["id"],
        "rollout": site.call("GET", "rollouts")[0]["id"] + 1,
        "training": site.call("POST", "trainings", {"devices": ["pump"], "deploy": False})["id"],
        "address": site.url.removeprefix("http://"),
    }
    return _COMMANDS.format(**ids).strip().splitlines()


_COMMANDS = """
status
alerts
ack {alert}
verdict false {alert}
rules
mute --for 1m --tag line
unmute {mute}
notify add pager json://{address}
notify list
notify remove pager
set pump relay on --no-wait
reset pump high --no-wait
capture pump vib --no-wait
config push layer.toml pump --no-wait
config clear pump --no-wait
config restore 1 pump --no-wait
config show pump
config push layer.toml --tag line --no-wait
config status --tag line
config halt --tag line
config resume --tag line --no-wait
config rollback --tag line --no-wait
config history pump
enroll gateway new
enroll device new --gateway plant
tag add spare new
tag list
tag remove spare new
rename device new newer
remove device newer
revoke device stolen --yes
upgrade 3.0 --tag line --no-wait
export pump --from 1h -o pump.csv
import pump log.csv
delete pump --channel level --yes
label add pump normal --from 30s --to 20s
label list pump --from 1d
label change pump 1 --class bent
label delete pump 2
retention
backup sixc.tar
cloud restore sixc.tar --data restored
cloud move --data restored --database sqlite:///moved.sqlite
user add guest
user role guest operator
user password guest
user list
login http://{address} --user guest
logout
user remove guest
token add script
token list
token revoke {token}
audit
model upload model.tflite
model list
model download {model} -o copy.tflite
model deploy {spare} --name second --tag line
model rollouts
model halt {rollout}
model resume {rollout}
model remove second --from pump
model rollback second
model delete {spare}
model learn pump --detach --no-deploy
model trainings
model cancel {training}
model schedule health --tag line
model unschedule 1
model drift pump
model backtest {model} pump --from 1h
"""
