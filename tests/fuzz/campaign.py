"""Many cases in one worker process, which is replaced if a case crashes it or does not end."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.fuzz.cases import Case, describe
from tests.fuzz.choices import Choices
from tests.fuzz.graphs import random_graph
from tests.fuzz.kernels import random_kernel
from tests.fuzz.narrow_types import random_narrow_nest
from tests.fuzz.networks import random_network
from tests.fuzz.tilings import random_tiling
from tests.support.schedule_checker import checking_schedules

GENERATORS = {
    "kernel": random_kernel,
    "graph": random_graph,
    "network": random_network,
    "tiling": random_tiling,
    "narrow": random_narrow_nest,
}


def _attempt(kind, item, folder, seconds, clusters):
    """Gives None, or what went wrong. The timer ends the process even inside compiled code."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    case, is_saved = None, isinstance(item, Path)
    try:
        with checking_schedules():
            case = Case.load(item) if is_saved else GENERATORS[kind](Choices.seeded(item))
            (case if is_saved else case.on_clusters(item, clusters)).check()
    except Exception as error:
        if is_saved or case is None:
            return describe(case, error)
        case.save(path := folder / f"{kind}_{item}.mlir")
        return f"{describe(case, error)} (saved as {path})"
    return None


def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def failures(kind, items, folder, seconds, clusters=None):
    """For each seed or file: None, or a line with the command that repeats it and the failure."""
    worker = _worker()
    try:
        for item in items:
            try:
                failure = worker.submit(_attempt, kind, item, folder, seconds, clusters).result()
            except BrokenProcessPool:
                worker.shutdown()
                worker = _worker()
                failure = f"the process crashed, or took over {seconds:g} CPU seconds"
            flags = item if isinstance(item, Path) else f"--{kind}s --seed {item} --count 1"
            flags = f"{flags} --clusters {clusters}" if clusters else flags
            yield failure and f"python -m tests.fuzz {flags}: {failure}"
    finally:
        worker.shutdown()
