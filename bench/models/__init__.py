"""Accuracy and speed of the models: `python -m bench.models [accuracy] [weeks] [speed] [drift]`."""

import sys
from importlib import import_module

PARTS = ("accuracy", "weeks", "speed", "drift")


def main() -> None:
    for part in [name for name in PARTS if name in sys.argv[1:]] or PARTS:
        import_module(f"{__name__}.{part}").main()
