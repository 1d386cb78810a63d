"""`sixc demo`."""

from pathlib import Path
from typing import Annotated

import typer

from sixc.options import DataFolder
from sixc.read_options import reads_recordings
from sixc_core.errors import ConfigError
from sixc_core.runtime.addresses import Address
from sixc_core.runtime.folders import default_folder
from sixc_models.recordings.read_options import ReadOptions


@reads_recordings
def demo(
    reading: ReadOptions,
    replay: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Train on the start of this recording, and play the rest live."),
    ] = None,
    speed: Annotated[
        float, typer.Option(metavar="N", min=0.001, max=1e6, help="How many times faster it plays.")
    ] = 1,
    data: DataFolder = None,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="[default: 127.0.0.1:8000]")] = None,
) -> None:
    """Run the whole loop on this computer: a cloud, a gateway, and devices with simulated machines."""
    from sixc.demo.show import Scene, run_demo

    if not replay and speed != 1:
        raise ConfigError("--speed is for a recording: add --replay FILE")

    def stage(folder: Path) -> Scene:
        # Imported only now, while the cloud is starting.
        from sixc.demo import scenes

        return (
            scenes.replayed_scene(folder, replay, reading, speed)
            if replay
            else scenes.simulated_scene(folder)
        )

    run_demo((data or default_folder("demo")).absolute(), Address.parse(listen) if listen else None, stage)
