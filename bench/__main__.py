"""`make bench [ARGS="NAME OPTION..."]`. Each runs in a process of its own, and inherits no memory."""

import subprocess
import sys
from pathlib import Path

_HERE = Path(__file__).parent


def main() -> None:
    scripts = [file.stem for file in _HERE.glob("[!_]*.py") if "\ndef main(" in file.read_text()]
    names = sorted(scripts + [file.parent.name for file in _HERE.glob("*/__main__.py")])
    name, *options = sys.argv[1:] or ["peers"]
    if name in names:
        sys.exit(_run(name, *options))
    if name != "all":
        sys.exit(f"there is no benchmark {name!r}: choose all, {', '.join(names)}")
    if failed := [each for each in names if _run(each)]:
        sys.exit(f"failed: {', '.join(failed)}")


def _run(name: str, *options: str) -> int:
    print(f"== python -m bench.{name}", *options, file=sys.stderr, flush=True)
    return subprocess.run([sys.executable, "-m", f"bench.{name}", *options]).returncode


main()
