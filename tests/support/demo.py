import re
import signal
import subprocess
from contextlib import contextmanager

import httpx2
import psutil

from support.site import SIXC, free_port
from support.waiting import wait_for


@contextmanager
def demo(folder, *options, command=SIXC):
    """Gives a client that is signed in by the printed link, and checks that Ctrl-C leaves nothing behind."""
    output, port = folder / "output", free_port()
    arguments = [*command, "demo", "--data", folder / "demo", "--listen", f"127.0.0.1:{port}", *options]
    with output.open("w") as log, subprocess.Popen(arguments, stdout=log, stderr=log, cwd=folder) as process:

        def link():
            assert process.poll() is None, output.read_text()
            return re.search(r"http://\S+/login\S+", output.read_text())

        try:
            with httpx2.Client(
                base_url=f"http://127.0.0.1:{port}", follow_redirects=True, trust_env=False
            ) as client:
                assert client.get(wait_for(link, "the link", timeout=120)[0]).url.path == "/"
                yield client
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert not any(child.is_running() for child in children)
    assert not any("Traceback" in file.read_text() for file in (output, *folder.glob("demo/site/*.log")))


def channels(client, device):
    return client.get(f"/api/devices/{device}").json()["channels"]
