"""What the benchmarks share: timing, and tables in Markdown."""

import time


def seconds(work, repeats=1):
    """The shortest of some timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*header):
    print()
    row(*header)
    row(*["---"] * len(header))
