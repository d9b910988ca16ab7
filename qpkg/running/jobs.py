"""Run a study's independent cases, one after another or side by side, with the same results."""

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from pickle import PicklingError
from typing import Any

import psutil

from qpkg import parts

Case = partial[Any]
# The order of a sum depends on the threads that share it, so every run gets the same number.
THREADS_EACH = int(os.environ.get("OMP_NUM_THREADS", "2").partition(",")[0] or 2)
WORKER_START_SECONDS = 4


def each(function: Callable[..., Any], **axes: Iterable[Any]) -> list[Case]:
    """List the calls of a function for every combination of its arguments, the last fastest."""
    return [
        partial(function, **dict(zip(axes, row, strict=True))) for row in product(*axes.values())
    ]


def usual_jobs() -> int:
    """Return how many cases the cores and the free memory have room for.

    A GPU takes one at a time, and so does whoever has chosen a number of threads.
    """
    import joblib
    import torch

    if torch.cuda.is_available() or {"RANK", "OMP_NUM_THREADS"} & os.environ.keys():
        return 1
    room = psutil.virtual_memory().available // (4 * psutil.Process().memory_info().rss)
    return max(1, min(joblib.cpu_count(only_physical_cores=True) // THREADS_EACH, room))


@contextmanager
def fixed_threads() -> Iterator[None]:
    import torch
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads()
    torch.set_num_threads(THREADS_EACH)
    try:
        with threadpool_limits(THREADS_EACH):
            yield
    finally:
        torch.set_num_threads(before)


def run_cases(cases: Sequence[Case], jobs: int) -> list[Any]:
    """Return what each case returns, in order."""
    from qpkg.training.loop import on_fit

    done: list[Any] = []
    # Cases that the cache answers at once are not worth the start of a worker.
    watching = on_fit.set(_refuse_training if jobs > 1 and len(cases) > 1 else None)
    try:
        with fixed_threads():
            for case in cases:
                started = time.perf_counter()
                done.append(case())
                if jobs > 1 and time.perf_counter() - started > WORKER_START_SECONDS:
                    break
    except _NeedsTraining:
        pass
    finally:
        on_fit.reset(watching)
    return done + _in_workers(cases[len(done) :], jobs) if len(done) < len(cases) else done


class _NeedsTraining(Exception):
    pass


def _refuse_training(run: Any) -> bool:
    if not run.finished:
        raise _NeedsTraining
    return False


def _in_workers(cases: Sequence[Case], jobs: int) -> list[Any]:
    import joblib

    if jobs * THREADS_EACH > joblib.cpu_count():  # an idle thread must not hold on to its core
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # joblib replaces a worker that has grown, between cases. One that dies raises an error below.
    warnings.filterwarnings("ignore", "A worker stopped while", module="joblib")
    with joblib.parallel_config("loky", inner_max_num_threads=THREADS_EACH):
        workers = joblib.Parallel(
            jobs,
            batch_size=1,
            pre_dispatch="n_jobs",
            mmap_mode="c",
            initializer=_start_worker,
            initargs=(os.getpid(), parts.PINNED),
        )
        try:
            return list(workers(joblib.delayed(_in_worker)(case) for case in cases))
        except PicklingError:
            print("A part cannot be sent to another process: using one job", file=sys.stderr)
            return [_in_worker(case) for case in cases]
        except joblib.externals.loky.process_executor.TerminatedWorkerError:
            raise ChildProcessError(
                "a job died, perhaps for lack of memory. Every finished epoch is saved, so the "
                "same command carries on, also with fewer --jobs"
            ) from None
        finally:  # or the next study would meet workers that hold this one's modules
            joblib.externals.loky.get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _in_worker(case: Case) -> Any:
    with fixed_threads():
        return case()


def _start_worker(parent: int, pinned: dict[str, Any]) -> None:
    """Take the study's parts as it has them, and end when its process does, even by a kill."""
    parts.PINNED.update(pinned)

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
