"""Independent tasks, in this process or on an executor's workers, which may be lost."""

import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
)
from contextlib import contextmanager
from importlib.util import find_spec
from queue import SimpleQueue
from typing import TypeVar

from snitch_backend.errors import InputError, SnitchError, internal_error
from snitch_backend.translation import public_errors

_T = TypeVar("_T")

CONNECT_SECONDS = 10
_MOST_PENDING = 256
"""Each task holds a copy of its model, so they are not all handed over at once."""


class TaskFailed(SnitchError):
    """What became of a task that gave no result."""


def _guarded(task: Callable[[], _T]) -> _T | TaskFailed:
    """A failure comes back as text, since not every exception survives the way."""
    try:
        with public_errors():
            return task()
    except Exception as error:
        return TaskFailed(str(error) if isinstance(error, SnitchError) else internal_error(error))


def _outcome(future: Future[_T | TaskFailed]) -> _T | TaskFailed:
    try:
        return future.result()
    except CancelledError:
        return TaskFailed("the executor cancelled it, or the connection to its scheduler was lost")
    except Exception as error:
        return TaskFailed(f"its worker failed: {type(error).__name__}: {error}")


def outcomes(
    tasks: Iterable[Callable[[], _T]], executor: Executor | None
) -> Generator[tuple[int, _T | TaskFailed], None, None]:
    """Each task's number and result, as they finish. Closing this cancels those that wait.

    A task must hold all that it needs, since its worker may see none of our files.
    """
    if executor is None:
        yield from enumerate(map(_guarded, tasks))
        return
    pending: dict[Future[_T | TaskFailed], int] = {}
    finished: SimpleQueue[Future[_T | TaskFailed]] = SimpleQueue()
    try:
        for number, task in enumerate(tasks):
            try:
                future = executor.submit(_guarded, task)
            except BrokenExecutor as error:
                (future := Future()).set_exception(error)
            pending[future] = number
            future.add_done_callback(finished.put)
            while not finished.empty() or len(pending) >= _MOST_PENDING:
                yield pending.pop(future := finished.get()), _outcome(future)
        while pending:
            yield pending.pop(future := finished.get()), _outcome(future)
    finally:
        for future in pending:
            future.cancel()


@contextmanager
def local_processes(count: int) -> Iterator[Executor]:
    """They leave Ctrl-C to us, and end at once if we fail."""
    others = set(multiprocessing.active_children())
    executor = ProcessPoolExecutor(
        min(count, os.cpu_count() or 1),
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        yield executor
    except BaseException:
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()
        raise
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def dask_workers(address: str) -> Iterator[Executor]:
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask; run pip install 'snitch-backend[dask]'")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}: {error}; start one with "
            "`dask scheduler`, and give its address as tcp://HOST:PORT"
        ) from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # A task holds its model.
        if not client.nthreads():
            warnings.warn(f"the scheduler at {address} has no workers yet; waiting", stacklevel=1)
        yield client.get_executor(pure=False)
