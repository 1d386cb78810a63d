"""Measurements. `make bench` runs sixc beside its peers, and `make bench ARGS=NAME` another one."""

import sys
from pathlib import Path

# They start sixc with the same harness as the tests.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
