"""Timing one job done two ways, and the text to do it on."""

import gc
import operator
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

Corpora = dict[str, list[str]]
BUDGET = 3.0  # seconds spent on repeats of one comparison, after the first run of each side


@dataclass(frozen=True)
class Result:
    """One row of the table. `ratio` and `target` say how many times as good as the peer we are, or should be."""

    job: str
    data: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    target: float | None = None
    unit: str = "s"  # whatever the unit, less is better

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.peer / self.ours if self.ours else float("inf")


def _once(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def _best_times(functions: list[Callable[[], Any]], check: Callable[..., None]) -> list[float]:
    """Run each function and `check` the outputs, then let them take turns and keep each one's fastest run."""
    gc.collect()
    gc.freeze()  # or each side's collections would walk through the corpora and the libraries
    best, outputs = map(list, zip(*map(_once, functions)))
    check(*outputs)
    del outputs
    deadline = time.perf_counter() + BUDGET
    while sum(best) < 3 * BUDGET:
        best = [min(old, _once(function)[0]) for old, function in zip(best, functions)]
        if time.perf_counter() > deadline:
            break
    gc.unfreeze()
    return best


def race(job: str, data: str, ours: Callable[[], Any], peer_name: str, peer: Callable[[], Any],
         agree: Callable[[Any, Any], bool] = operator.eq, target: float | None = None) -> Result:
    """Time `ours` beside `peer`, after checking that their outputs `agree`."""
    def check(our_output: Any, peer_output: Any) -> None:
        if not agree(our_output, peer_output):
            raise AssertionError(f"{job} on {data}: our output differs from that of {peer_name}")

    our_time, peer_time = _best_times([ours, peer], check)
    return Result(job, data, our_time, peer_name, peer_time, target)


def solo(job: str, data: str, ours: Callable[[], Any]) -> Result:
    """Time a job that no other library does."""
    return Result(job, data, _best_times([ours], lambda output: None)[0])


@contextmanager
def all_threads() -> Iterator[None]:
    """Let `tokenizers` use every core inside this block. Outside it, everything runs on one."""
    os.environ["TOKENIZERS_PARALLELISM"] = "true"
    try:
        yield
    finally:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


def take(texts: list[str], megabytes: float) -> list[str]:
    """The first `megabytes` of `texts`, or all of them."""
    size = 0
    for count, text in enumerate(texts, 1):
        size += len(text.encode())
        if size >= megabytes * 1e6:
            return texts[:count]
    return texts


def label(name: str, texts: list[str]) -> str:
    """A corpus as the table names it: `english, 10 MB`."""
    return f"{name}, {sum(len(text.encode()) for text in texts) / 1e6:.3g} MB"
