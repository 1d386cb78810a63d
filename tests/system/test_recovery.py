"""A real fleet under a cloud whose data folder is put back from a copy."""

import shutil

from support.postgres import ON_POSTGRES
from support.site import Site
from support.waiting import wait_for

LOCAL = """
flush = "100ms"
[sensors.pump]
driver = "simulated_pump"
every = "200ms"
[outputs.heater]
pin = 17
"""
CUTOUT = '[rules.cutout]\nwhen = "pump.flow > -1"\ninterlock = true\nlatch = true\nset = { heater = false }\n'


def test_latched_interlock_and_revoked_token_outlive_a_copied_folder(tmp_path):
    with Site(tmp_path) as site:
        folder, copy = tmp_path / "cloud", tmp_path / "copy"
        site.start_cloud(*["--database", f"sqlite:///{folder}/cloud.sqlite"] * ON_POSTGRES)
        site.start_gateway()
        agent = site.start_device("one", LOCAL)
        wait_for(lambda: site.device("one")["online"], "the device")
        token = site.post("/api/tokens", {"name": "script"})
        site.cloud.stop()
        shutil.copytree(folder, copy)
        site.cloud.start()
        site.wait_for_cloud()
        site.api.put("/api/devices/one/config", json={"toml": CUTOUT}).raise_for_status()
        wait_for(lambda: site.device("one")["latched"], "the latch")

        site.cloud.stop()
        shutil.rmtree(folder)
        copy.rename(folder)
        site.cloud.start()
        site.wait_for_cloud()
        wait_for(lambda: site.get("/api/devices/one/config")["toml"] == CUTOUT, "the config to return")
        wait_for(lambda: site.device("one")["latched"] == ["cutout"], "the latch to be known again")
        assert agent.log.count("the config from the cloud is running") == 1

        as_script = {"Authorization": f"Bearer {token['token']}"}
        assert site.api.get("/api/me", headers=as_script).status_code == 401
        shown = site.sixc("recovery", "show").stdout
        assert "as gateway plant showed" in shown
        assert f"--token {token['id']}" in shown
        site.sixc("recovery", "confirm", "--all")
        assert site.api.get("/api/me", headers=as_script).is_success
