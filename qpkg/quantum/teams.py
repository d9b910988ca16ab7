"""The threads that share a kernel's work: our own, or those that torch keeps."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from qpkg.threads import THREADS, in_threads

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_PROCESS = os.getpid()  # OpenMP's threads do not survive a fork


class Team(NamedTuple):
    map: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
    size: int
    worthwhile: int  # multiply-adds that repay a thread

    def needed(self, work: int) -> int:
        """Return how many threads so many multiply-adds repay."""
        return min(self.size, 1 + work // self.worthwhile)


OWN = Team(in_threads, THREADS, 25_000_000)


def beside_torch() -> Team:
    """Return torch's OpenMP threads, where it has them.

    They spin between its operations, so in a training loop any other thread waits for a core.
    """
    import torch

    size = min(THREADS, torch.get_num_threads())
    usable = size > 1 and os.getpid() == _PROCESS and _openmp()
    return Team(_in_openmp, size, 5_000_000) if usable else OWN


@cache
def _openmp() -> Any:
    import torch

    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def _in_openmp(task: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    if len(jobs) < 2:
        return [task(job) for job in jobs]
    left, results, errors = enumerate(jobs), {}, []

    def work(_: Any) -> None:
        try:
            for number, job in left:
                results[number] = task(job)
        except BaseException as error:  # it cannot pass through C
            errors.append(error)

    _openmp()(_Callback(work), None, 0, 0)  # on as many threads as torch uses
    if errors:
        raise errors[0]
    return [results[number] for number in range(len(jobs))]
