"""The board's writable disk: a device's config, the files that it names, and its join token."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sixc_core.data.config import Place, parse_toml, read_text
from sixc_renode.image import make_disk

FREE_MB = 300  # a full outbox of the default size


def build(disk: Path, config: Path, join_token: str) -> None:
    files = [Path(os.path.normpath(file.absolute())) for file in (config, *_named_files(config))]
    top = os.path.commonpath(file.parent for file in files)  # so that ../models/pump.tflite still leads there
    with tempfile.TemporaryDirectory() as scratch:
        for file in files:
            copy = Path(scratch, "config", file.relative_to(top))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        Path(scratch, "config-path").write_text(f"/data/config/{files[0].relative_to(top)}")
        Path(scratch, "join-token").write_text(join_token)
        disk.unlink(missing_ok=True)
        make_disk(Path(scratch), disk, free_mb=FREE_MB)


def _named_files(config: Path) -> list[Path]:
    """An absolute path, such as /dev/serial0, is the board's own."""
    texts = _texts(parse_toml(read_text(config), Place(config)))
    relative = [config.parent / text for text in texts if not text.startswith("/")]
    return [path for path in relative if os.path.isfile(path)]  # noqa: PTH113 (Path.is_file raises on long texts)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
