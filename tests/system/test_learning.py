"""Learning from the command line, with a real cloud, gateway and agent."""

import json

import psutil

from support.waiting import wait_for

PUMP = 'flush = "200ms"\n[sensors.pump]\ndriver = "simulated_pump"\nevery = "20ms"\n'


def test_training_ends_with_a_killed_cloud_and_resumes_until_the_model_is_in_charge(site):
    site.start_gateway(settings='flush = "200ms"')
    site.start_device("pump-1", PUMP)
    wait_for(lambda: len(site.export("pump-1", "pump.flow")) > 400)
    site.sixc("label", "add", "pump-1", "worn", "--from", "2h", "--to", "1h")
    assert "worn" in site.sixc("label", "list", "pump-1").stdout

    site.sixc("model", "learn", "pump-1", "--detach")
    (trainer,) = wait_for(psutil.Process(site.cloud.popen.pid).children)
    site.cloud.kill()
    wait_for(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)
    site.cloud.start()
    site.wait_for_cloud()

    training = json.loads(site.sixc("model", "trainings", 1, "--wait", "--json").stdout)
    assert site.device("pump-1")["models"] == {"health": training["devices"][0]["model"][:10]}
    wait_for(lambda: site.value("pump-1", "health.score"))
