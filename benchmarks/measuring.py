"""What the benchmarks share."""

import resource
import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from typing import Any

Job = Callable[[], Any]


def median_seconds(jobs: Sequence[Job], rounds: int) -> list[float]:
    """The median time of each job. They take turns, and each timed run follows an untimed one."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, its_times in zip(jobs, times, strict=True):
            job()
            start = time.perf_counter()
            job()
            its_times.append(time.perf_counter() - start)
    return [statistics.median(its_times) for its_times in times]


def peak_bytes(job: Job) -> int:
    """The most memory that `job` holds at once, in Python objects and NumPy arrays."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def page_faults() -> int:
    """How often this process has touched memory that the system then had to map."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def print_table(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    print(f"\n{title}")
    for first, *others in heads, *rows:
        cells = [cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True)]
        print("", first.ljust(widths[0]), *cells, sep="  ", flush=True)
