"""Checks many random one-parameter problems against a dense scan, as the property tests do.

python benchmarks/exactness.py [--problems 5000] [--seed 0]
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import hypothesis
import jax

import symbandit as sb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import formulas

SLOW = 5
ENGINE_EVERY = 10


def distinct(count, seed):
    """Cases of which no two have the same arms, range and utility."""
    found = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=3 * count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(formulas.cases())
    def collect(case):
        found.setdefault((case.arms, case.domain, case.utility), case)

    collect()
    cases = [*found.values()]
    return cases[:: max(len(cases) // count, 1)][:count]


def outcome(case, with_engine):
    """What became of a case, and why."""
    try:
        notes = formulas.check(case, with_engine)
    except sb.InputError as error:
        return "refused", error
    except AssertionError as error:
        return "wrong", error
    except Exception as error:
        return "raw exception", repr(error)
    return ("with notes", notes[0]) if notes else ("solved", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=5_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts, longest = Counter(), 0
    for i, case in enumerate(distinct(options.problems, options.seed)):
        start = time.process_time()
        kind, reason = outcome(case, i % ENGINE_EVERY == 0)
        seconds = time.process_time() - start
        longest = max(longest, seconds)
        counts.update([kind, "problems"] + [f"over {SLOW} s"] * (seconds > SLOW))
        if kind != "solved" or seconds > SLOW:
            print(f"{i} {kind} in {seconds:.1f} s: {case}\n    {reason}", flush=True)
        if i % 500 == 499:
            jax.clear_caches()
            print(dict(counts), flush=True)
    print(f"{dict(counts)}; the longest took {longest:.1f} s")
    return bool(counts["wrong"] or counts["raw exception"])


if __name__ == "__main__":
    sys.exit(main())
