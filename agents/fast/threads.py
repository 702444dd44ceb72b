"""Microbatches of a batch, each worked through by one thread.

Splitting every operation between cores instead has them spend their time passing data to each other.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

recording = ContextVar("recording", default=False)
microbatch_number: ContextVar[int | None] = ContextVar("microbatch", default=None)


def in_microbatches(
    function: Callable[..., Any], count: int, threads: int, *batch: Any, dim: int = 0
) -> list[Any]:
    """Its result for each of `count` shares of `batch`, `threads` of them at a time, now or when played back.

    So it must change no tensor that it did not make, and draw no random numbers.
    """
    if (count := min(count, tree_leaves(batch)[0].shape[dim])) <= 1:
        return [function(*batch)]
    results, gradients = [None] * count, torch.is_grad_enabled()

    def work(number: int) -> None:
        microbatch = tree_map_only(
            Tensor, lambda whole: whole.tensor_split(count, dim)[number] if whole.ndim else whole, batch
        )
        token = microbatch_number.set(number)
        try:
            with torch.set_grad_enabled(gradients):
                results[number] = function(*microbatch)
        finally:
            microbatch_number.reset(token)

    threads = 1 if recording.get() else threads
    side_by_side([partial(_each, work, range(thread, count, threads)) for thread in range(threads)])
    return results


def side_by_side(threads: Sequence[Callable[[], Any]]) -> None:
    others = [_thread(number).submit(thread) for number, thread in enumerate(threads[1:])]
    threads[0]()
    for other in others:
        other.result()


def _each(work: Callable[[int], None], numbers: range) -> None:
    for number in numbers:
        work(number)


@cache
def _thread(number: int) -> ThreadPoolExecutor:
    """One for each thread, whose memory then stays in one core's cache."""
    return ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))
