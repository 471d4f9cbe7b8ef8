"""What a command costs. `python usage.py COMMAND ...` prints its CPU seconds and peak bytes.

A child's peak memory starts from its parent's, so the parent must be a process as small as this.
"""

import json
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    cpu_seconds: float
    peak_bytes: int
    output: str


SNITCHC = (sys.executable, "-m", "snitch_backend")


def usage_of(*command: str | Path) -> Usage:
    """Of a new process and its children. It raises if the command fails."""
    return Usage(*json.loads(subprocess.check_output([sys.executable, __file__, *command])))


def checked_run(case_folder: Path) -> Usage:
    """`snitchc run --check --json`, which fails if a result is wrong."""
    files = case_folder / "model.mlir", "--data", case_folder / "data.npz"
    return usage_of(*SNITCHC, "run", *files, "--check", "--json")


def main() -> None:
    output = subprocess.check_output(sys.argv[1:], text=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    print(json.dumps(Usage(used.ru_utime + used.ru_stime, used.ru_maxrss * unit_bytes, output)))


if __name__ == "__main__":
    main()
