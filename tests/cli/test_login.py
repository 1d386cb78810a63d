"""Accounts from the command line, against a cloud that logs all it can."""

import json
import stat

import httpx2
import pytest

from support.cloud_app import PASSWORD
from support.site import Site
from support.waiting import wait_for


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("login")) as site:
        site.environment["SIXC_DEBUG"] = "1"
        site.start_cloud()
        site.sixc("user", "add", "ann", "--role", "operator", input=f"{PASSWORD}\n")
        yield site


@pytest.fixture
def laptop(site, monkeypatch):
    for name in "SIXC_URL", "SIXC_TOKEN":
        monkeypatch.delitem(site.environment, name)
    return site


def client(site, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(base_url=site.url, headers=headers, trust_env=False, timeout=60)


def test_login_is_remembered_for_its_own_cloud_until_logout(laptop, monkeypatch):
    assert "sixc login" in laptop.sixc("status", check=False).stderr
    assert "is wrong" in laptop.sixc("login", laptop.url, input="sixc_nonsense\n", check=False).stderr
    assert "role operator" in laptop.sixc("login", laptop.url, "--user", "ann", input=PASSWORD).stdout
    file = laptop.folder / "config/sixc/login.json"
    token = json.loads(file.read_text())["token"]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "needs the role admin" in laptop.sixc("user", "list", check=False).stderr
    with monkeypatch.context() as elsewhere:
        elsewhere.setitem(laptop.environment, "SIXC_URL", f"http://localhost:{laptop.port}")
        assert "SIXC_TOKEN is empty" in laptop.sixc("status", check=False).stderr
    laptop.sixc("logout")
    with client(laptop, token) as script:
        assert (file.exists(), script.get("/api/me").status_code) == (False, 401)


def test_revoking_a_token_or_a_user_ends_their_live_streams(site):
    token = site.sixc("token", "add", "wall display").stdout.strip()
    site.post("/api/users", {"name": "bob", "password": PASSWORD})
    token_id = site.sixc("token", "list").stdout.splitlines()[1].split()[0]
    with client(site, token) as script, client(site) as browser:
        browser.post("/login", data={"name": "bob", "password": PASSWORD})
        for watcher, end in (script, ["token", "revoke", token_id]), (browser, ["user", "remove", "bob"]):
            with watcher.stream("GET", "/api/live") as stream:
                lines = stream.iter_lines()
                assert "event: hello" in lines
                site.sixc(*end)
                assert [line for line in lines if line.startswith("event:")] == []
    assert "removed user bob" in site.sixc("audit", "bob").stdout


def test_enroll_prints_the_token_alone_and_the_commands_beside_it(site):
    done = site.sixc("enroll", "gateway", "spare", "--tag", "north")
    (token,) = done.stdout.split()
    assert f"echo {token} |" in done.stderr
    assert site.sixc("tag", "list").stdout.splitlines()[1].split() == ["north", "no", "spare", "-"]
    site.sixc("remove", "gateway", "spare")


def test_no_secret_appears_in_a_log(site):
    gateway = site.start_gateway(broker="mosquitto")
    agent = site.start_device("pump", "[outputs.lamp]\npin = 5")
    wait_for(lambda: site.device("pump")["online"], "the device")
    link, token = site.post("/api/sign-in-links")["url"], site.post("/api/tokens", {"name": "a"})["token"]
    with client(site) as browser:
        browser.post("/login", data={"name": PASSWORD, "password": "typed in the wrong field"})
        browser.post("/login", data={"name": "ann", "password": PASSWORD})
        browser.get(link)
        secrets = [PASSWORD, site.token, token, link.rpartition("/")[2], *browser.cookies.values()]
    for kind, name, machine in ("device", "pump", agent), ("gateway", "plant", gateway):
        site.api.post(f"/api/{kind}s/{name}/revoke")
        machine.wait_for_log("does not accept this identity")
        secrets.append(machine.arguments[machine.arguments.index("--join") + 1])
        secrets.append(json.loads((machine.folder / "identity.json").read_text())["secret"])
    written = "".join(process.log for process in site.processes) + site.api.get("/api/audit").text
    assert [secret for secret in secrets if secret in written] == []
