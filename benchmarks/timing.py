"""Timing and tables."""

import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

Call = Callable[[], object]


def wall_clock(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _burst(call: Call, clock: Callable[[Call], float], seconds: float) -> float:
    call()
    times = [clock(call)]
    while sum(times) < seconds and len(times) < 2000:
        times.append(clock(call))
    return statistics.median(times)


def race(
    calls: Mapping[str, Call],
    rounds: int = 5,
    clock: Callable[[Call], float] = wall_clock,
    burst: float = 0.04,
    pause: float = 0.02,
) -> dict[str, float]:
    """Seconds per call: the median within a burst, and the best of several bursts.

    The contenders take turns, so that a slow spell of the machine falls on all of them.
    """
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            if best[name] < float("inf") and best[name] > max(0.2, 5 * min(best.values())):
                continue  # slow, and too far behind to matter
            time.sleep(pause)  # lets the last contender's threads stop spinning
            best[name] = min(best[name], _burst(call, clock, burst))
    return best


def shuffled_rounds(calls: Mapping[str, Call], rounds: int = 21) -> list[dict[str, float]]:
    """Seconds per call in many short rounds, for calls that share a thread pool."""
    order, results = random.Random(0), []
    for _ in range(rounds):
        results.append({})
        for name in order.sample(list(calls), len(calls)):
            results[-1][name] = _burst(calls[name], wall_clock, 0.01)
    return results


def paired_ratio(rounds: Sequence[Mapping[str, float]], name: str, base: str) -> float:
    """The machine's spells cancel within a round, so this resolves smaller gaps than `race`."""
    return statistics.median(times[name] / times[base] for times in rounds)


class Table:
    """Prints Markdown, row by row."""

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        print(f"\n### {title}\n")
        self.add(*columns)
        self.add(*["---"] * len(columns))

    def add(self, *cells: str) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def ratio(value: float) -> str:
    return f"{value:.1f}×" if value >= 2 else f"{value:.2f}×"
