import psutil

from support.site import Site, free_port
from support.waiting import wait_for


def test_one_command_runs_all_tiers_restarts_one_that_dies_and_keeps_its_identity(tmp_path):
    file = tmp_path / "device.toml"
    file.write_text('[sensors.system]\ndriver = "system"\nevery = "200ms"')
    with Site(tmp_path) as site:
        ports = {"--listen": site.port, "--mqtt": free_port(), "--http": free_port()}
        addresses = [f"{option}=127.0.0.1:{port}" for option, port in ports.items()]
        solo = site.cloud = site.launch("solo", "solo", file, "--name", "shed", *addresses)
        solo.wait_for_log("signs you in")
        site.api.headers["Authorization"] = (
            "Bearer " + (solo.folder / "cloud/admin-token").read_text().strip()
        )
        wait_for(lambda: site.export("shed"), "readings")

        tiers = {each.cmdline()[3]: each for each in psutil.Process(solo.popen.pid).children()}
        tiers["gateway"].kill()
        wait_for(lambda: solo.log.count("connected to the gateway") == 2, "the gateway's return")
        assert solo.stop() == 0
        assert not any(each.is_running() for each in tiers.values())

        solo.start()
        site.wait_for_cloud()
        rows = len(site.export("shed"))
        wait_for(lambda: len(site.export("shed")) > rows + 10, "more readings")
        assert solo.log.count("joined as shed") == 2  # the gateway and the device, once each
        assert (site.device("shed")["lost"], solo.stop()) == (0, 0)
