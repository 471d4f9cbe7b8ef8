"""Tasks on a real Dask cluster, which this file starts on the loopback interface."""

import os
import shutil
import socket
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import snitch_backend
from snitch_backend import workers
from tests.support.command import fail, succeed
from tests.support.networks import matrix_product

TEXT, ARGUMENTS = matrix_product(8, 16, 8)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its two workers are processes in an empty folder, so they see no relative path of ours."""
    folder = tmp_path_factory.mktemp("workers")
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # The scheduler serves its health routes even so, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            local_directory=str(folder),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run(os.chdir, str(folder))
        yield client


@pytest.fixture
def case(in_scratch_folder):
    Path("case").mkdir()
    Path("case/model.mlir").write_text(TEXT)
    x, w = ARGUMENTS
    np.savez("case/data.npz", in0=x, in1=w, out0=x @ w)
    Path("machine.toml").write_text("tcdm_banks = 16\n")


def test_commands_give_the_same_on_workers_that_see_no_files(client, case):
    shutil.copytree("case", "wrong")
    np.savez("wrong/data.npz", in0=ARGUMENTS[0], in1=ARGUMENTS[1], out0=np.zeros((8, 8)))
    Path("wrong/unreadable.mlir").write_bytes(b"\xff")
    assert not any(client.run(os.path.exists, "case").values())
    data = "--data", "case/data.npz"
    reports = []
    for command in (
        ("support", "case", "wrong"),
        ("sweep", "case/model.mlir", "--set", "compute_harts=2,0", "--check", *data),
    ):
        command = *command, "--machine", "machine.toml", "--json"
        reports.append(succeed(*command, "--scheduler", client.scheduler.address).report)
        assert reports[-1] == succeed(*command).report
    assert [row["status"] for row in reports[0]["functions"]] == ["right", "wrong", "stopped"]
    assert ["cycles" in point for point in reports[1]["points"]] == [True, False]


def test_a_sweep_survives_a_worker_that_is_lost_midway(client, tmp_path):
    class EndInSecondTask(WorkerPlugin):
        """The first worker that starts a second task dies without a word."""

        started = 0

        def transition(self, key, start, finish, **details):
            self.started += finish == "executing"
            if self.started == 2:
                try:
                    (tmp_path / "lost").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    settings = {"compute_harts": [1, 2, 3, 4]}
    client.register_plugin(EndInSecondTask())
    points = snitch_backend.sweep(TEXT, settings, executor=client.get_executor(pure=False))
    assert (tmp_path / "lost").exists()
    assert points == snitch_backend.sweep(TEXT, settings)
    assert all(point.cycles for point in points)


def test_a_process_that_dies_fails_its_tasks_and_keeps_the_results_before():
    tasks = [partial(abs, -1), partial(int, "x"), partial(os._exit, 1), partial(abs, -2)]
    with ProcessPoolExecutor(1) as executor:
        found = dict(workers.outcomes(tasks, executor))
    assert found[0] == 1 and "internal error: ValueError" in str(found[1])
    assert all("its worker failed" in str(found[number]) for number in (2, 3))


def test_a_scheduler_that_does_not_answer(case, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        message = fail("support", "case", "--scheduler", address)
    assert f"cannot reach a Dask scheduler at {address}" in message


def test_dask_is_an_extra(case, monkeypatch):
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    assert "snitch-backend[dask]" in fail("support", "case", "--scheduler", "none://")
