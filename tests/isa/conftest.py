import shutil
import subprocess

import pytest


@pytest.fixture
def tool(tmp_path):
    """Runs one of LLVM's programs in a scratch directory."""

    def run(name, *arguments):
        if shutil.which(name) is None:
            pytest.skip(f"{name} is not installed")
        done = subprocess.run([name, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run
