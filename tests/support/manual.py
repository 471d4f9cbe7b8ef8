"""The commands that the manual shows. `python -m tests.support.manual` refreshes their output.

In a `console` block, `$ ` starts a command, and a line `...` stands for any lines of its output.
"""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.command import succeed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md"]
PAGES += [
    ROOT / f"docs/{name}.md"
    for name in ("tutorial", "cli", "api", "elf-format", "extending", "exploring", "kernels")
]
PAGES += ROOT / "docs/sparse.md", ROOT / "docs/clusters.md"

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def blocks(page, language):
    return [body for kind, body in _BLOCK.findall(page.read_text()) if kind == language]


def commands(page):
    """Each command, with the output that is shown for it."""
    return [found for block in blocks(page, "console") for found in _COMMAND.findall(block)]


@contextlib.contextmanager
def like_the_checkout():
    """Work in a scratch folder in which the manual's relative paths exist."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in "examples", "tests":
            Path(name).symlink_to(ROOT / name)
        yield


def output_of(command):
    words = shlex.split(command.replace("\\\n", " "))
    if words[0] == "snitchc":
        return succeed(*words[1:]).output
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    return subprocess.check_output(command, shell=True, text=True, env=environment)


def refresh(page):
    for command, shown in commands(page):
        output = output_of(command)
        if "..." not in shown.splitlines():
            page.write_text(
                page.read_text().replace(f"$ {command}\n{shown}", f"$ {command}\n{output}")
            )


if __name__ == "__main__":
    for each in PAGES:
        with like_the_checkout():
            refresh(each)
