"""Share work that releases the GIL among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

import numba

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def in_threads[Job, Result](task: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Map over jobs. Unlike Numba's own pools, this survives forks and concurrent callers."""
    nested = current_thread().name.startswith(__name__)  # the outer pool has every core already
    if len(jobs) < 2 or THREADS < 2 or nested:
        return [task(job) for job in jobs]
    with ThreadPoolExecutor(THREADS, __name__) as pool:
        return list(pool.map(task, jobs))
