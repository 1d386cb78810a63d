"""A training and the command that follows it outlast a cloud that is killed. Its process does not."""

import subprocess
import time
from subprocess import PIPE

import psutil

from support.signals import machine
from support.site import SIXC
from support.waiting import wait_for


def test_training_ends_with_a_killed_cloud_and_resumes_with_the_next(site):
    healthy = machine(600)
    channels = [{"name": name, "period_ns": healthy.period_ns} for name in healthy.names]
    times = healthy.times - healthy.times[-1] + time.time_ns()
    body = {"channels": channels, "time_ns": times.tolist(), "values": healthy.values.tolist()}
    site.post("/api/devices/pump-1/import", body)

    command = [*SIXC, "model", "learn", "pump-1", "--wait"]
    with subprocess.Popen(command, env=site.environment, stdout=PIPE, stderr=PIPE, text=True) as learning:
        try:
            assert learning.stderr.readline().startswith("Training 1")
            (trainer,) = wait_for(psutil.Process(site.cloud.popen.pid).children)
            wait_for(lambda: "sixc_cloud.features.training.worker:work" in trainer.cmdline())
            site.cloud.kill()
            wait_for(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)
            site.cloud.start()
            shown, said = learning.communicate(timeout=120)
        finally:
            learning.kill()
    assert f"pump-1: model {site.get('/api/models')[0]['id']}" in shown
    assert learning.returncode == 1
    assert "pump-1 does not run sixc's agent" in said.splitlines()[-1]
