"""An SD card that can fill up or turn read-only: a small file system in a mount namespace of its own."""

import subprocess
from pathlib import Path

import pytest

from support.site import SIXC, Process


class Card:
    def __init__(self, site, size="64m"):
        self.site, self.folder = site, site.folder / "card"
        self.folder.mkdir()
        (ram := site.folder / "ram").mkdir()
        site.environment["RUNTIME_DIRECTORY"] = str(ram)
        mount = f'mount -t tmpfs -o size={size},mode=700 card "$0" && echo && cat'
        self._holder = subprocess.Popen(
            ["unshare", "-rm", "sh", "-c", mount, self.folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        if not self._holder.stdout.readline():
            self.__exit__()
            pytest.skip("needs user namespaces")
        self._enter = ["nsenter", f"--target={self._holder.pid}", "-U", "-m", "--preserve-credentials"]
        self.files = Path(f"/proc/{self._holder.pid}/root{self.folder}")
        """The card, as seen from outside."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def launch(self, *arguments):
        """sixc, with its data on the card."""
        card = self

        class OnCard(Process):
            def start(self):
                with self.log_file.open("a") as log:
                    self.popen = subprocess.Popen(
                        [*card._enter, *SIXC, *self.arguments], stdout=log, stderr=log, env=self.environment
                    )

        process = OnCard([*arguments, "--data", self.folder], self.folder, self.site.environment)
        self.site.processes.append(process)
        return process

    def fail(self, how):
        """It turns `read-only` only while no file is open for writing."""
        if how == "full":
            subprocess.run(["cp", "/dev/zero", self.files / "filler"], stderr=subprocess.DEVNULL)
        else:
            self._remount("ro")

    def recover(self):
        self._remount("rw")
        (self.files / "filler").unlink(missing_ok=True)

    def _remount(self, mode):
        subprocess.run([*self._enter, "mount", "-o", f"remount,bind,{mode}", self.folder], check=True)
