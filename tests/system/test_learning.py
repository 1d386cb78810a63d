"""A training outlasts a cloud that is killed, and its process does not."""

import time

import psutil

from support.signals import machine
from support.waiting import wait_for


def test_training_ends_with_a_killed_cloud_and_resumes_with_the_next(site):
    healthy = machine(600)
    channels = [{"name": name, "period_ns": healthy.period_ns} for name in healthy.names]
    times = healthy.times - healthy.times[-1] + time.time_ns()
    body = {"channels": channels, "time_ns": times.tolist(), "values": healthy.values.tolist()}
    site.post("/api/devices/pump-1/import", body)

    site.post("/api/trainings", {"devices": ["pump-1"], "deploy": False})
    (trainer,) = wait_for(psutil.Process(site.cloud.popen.pid).children)
    wait_for(lambda: "sixc_cloud.learning.worker" in trainer.cmdline())
    site.cloud.kill()
    wait_for(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)
    site.cloud.start()
    site.wait_for_cloud()

    shown = site.sixc("model", "trainings", 1, "--wait").stdout
    assert f"pump-1: model {site.get('/api/models')[0]['id']}" in shown
