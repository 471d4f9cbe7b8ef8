"""Collects every MLIR file with `// RUN:` lines as a FileCheck test, run in this process.

A line has the form `// RUN: snitchc opt ARGUMENTS | filecheck %s OPTIONS`.
"""

import contextlib
import io
import re
import shlex
import tempfile
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from tests.support.schedule_checker import checking_schedules

RUN_LINE = re.compile(r"^// RUN: (.*)$", re.MULTILINE)


def pytest_configure(config):
    """Not a fixture, which would miss the FileCheck tests and what is compiled on collection."""
    stack = contextlib.ExitStack()
    stack.enter_context(checking_schedules())
    config.add_cleanup(stack.close)


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_collect_file(parent, file_path):
    if file_path.suffix == ".mlir" and RUN_LINE.search(file_path.read_text(errors="replace")):
        return FileCheckFile.from_parent(parent, path=file_path)
    return None


class FileCheckFile(pytest.File):
    def collect(self):
        for number, command in enumerate(RUN_LINE.findall(self.path.read_text()), 1):
            yield FileCheckItem.from_parent(self, name=f"run{number}", command=command)


class FileCheckItem(pytest.Item):
    def __init__(self, *, command, **arguments):
        super().__init__(**arguments)
        self.words = [word.replace("%s", str(self.path)) for word in shlex.split(command)]

    def runtest(self):
        from snitch_backend.commands.opt import Opt

        pipe = self.words.index("|")
        tool, check = self.words[:pipe], self.words[pipe + 1 :]
        assert tool[:2] == ["snitchc", "opt"] and check[0] == "filecheck"
        with contextlib.redirect_stdout(io.StringIO()) as output:
            Opt(args=tool[2:]).run()
        with tempfile.TemporaryDirectory() as folder:
            printed = Path(folder, "output.mlir")
            printed.write_text(output.getvalue())
            options = parse_argv_options([*check, "--input-file", str(printed)])
            if Matcher.from_opts(options).run() != 0:
                pytest.fail("the output does not match the checks", pytrace=False)

    def reportinfo(self):
        return self.path, 0, shlex.join(self.words)
