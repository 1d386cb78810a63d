"""A device's SD card: a small file system in memory that can be filled or made read-only. It takes root."""

import subprocess
from contextlib import suppress


class Card:
    def __init__(self, folder, cleanup):
        folder.mkdir()
        self.folder = folder
        command = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "card", folder]
        self.is_mounted = subprocess.run(command, capture_output=True).returncode == 0
        if self.is_mounted:
            cleanup.callback(subprocess.run, ["umount", "--lazy", folder], check=True)

    def fill(self):
        with suppress(OSError), (self.folder / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 20))

    def free(self):
        (self.folder / "filler").unlink()

    def remount(self, mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", self.folder], check=True)
