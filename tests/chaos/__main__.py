import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.run import run

options = argparse.ArgumentParser(prog="make chaos")
options.add_argument("--seed", type=int, default=1)
options.add_argument("--faults", type=int, default=100)
options.add_argument("--rows", type=int, default=50, help="per device and tenth of a second")
options.add_argument("--patience", type=float, default=120, help="seconds for the tiers to agree")
options.add_argument("--longest", type=float, default=20, help="seconds that a fault may last")
options.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")

signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the tiers end, and the cards are unmounted
folder = Path(tempfile.mkdtemp(prefix="sixc-chaos-"))
print(f"Logs and data are in {folder}")
verdict, faults = run(
    folder, **vars(options.parse_args()), say=lambda line: print(f"{line}\n", end="", flush=True)
)
print(f"\n{faults.total()} faults: " + ", ".join(f"{count} {name}" for name, count in faults.most_common()))
print(f"\n{verdict}\n")
if not verdict.holds:
    sys.exit(f"The promise is broken. The evidence is in {folder}")
shutil.rmtree(folder)
print("The promise holds.")
