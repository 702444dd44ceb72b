"""Functions that are run through Python twice, and from then on played back: as a CUDA graph, or from a tape.

These networks are so small that Python, autograd and views cost more than their arithmetic.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from worldsweep.agents.fast.lanes import recording
from worldsweep.agents.fast.tape import Recorder

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Recorded(Generic[Arguments, Result]):
    """One recording for each combination of its tensors' shapes and its other arguments' values.

    Only torch's operations are played back. So the function may draw from torch's generator, and change in
    place the tensors that it finds, but not those that it is given. It must not read a tensor's value into
    Python, or depend on anything else that changes. No gradient leaves it.
    """

    def __init__(self, function: Callable[Arguments, Result], device: torch.device, lanes: int = 1) -> None:
        """`lanes` is how many of the function's pieces a CPU plays side by side."""
        self.function = function
        self.record = partial(_tape, lanes=lanes) if device.type == "cpu" else _capture
        self.met: set[object] = set()
        self.recordings: dict[object, tuple[list[Any], Callable[[], None], Any]] = {}

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if recording.get():
            return self.function(*arguments, **keywords)
        leaves, layout = tree_flatten((arguments, keywords))
        key = (layout, *((leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves))
        if known := self.recordings.get(key):
            inputs, play, outputs = known
            for own, given in zip(inputs, leaves, strict=True):
                if isinstance(own, Tensor):
                    own.copy_(given)
            play()
            return tree_map_only(Tensor, torch.clone, outputs)

        inputs = tree_map_only(
            Tensor, lambda given: given.clone(memory_format=torch.contiguous_format), leaves
        )
        own_arguments, own_keywords = tree_unflatten(inputs, layout)
        # The first call is not kept, since it makes what is made only once: caches, an optimiser's state.
        keep, token = key in self.met, recording.set(True)
        try:
            result, playback = self.record(lambda: self.function(*own_arguments, **own_keywords), keep)
        finally:
            recording.reset(token)
        self.met.add(key)
        if playback:
            self.recordings[key] = inputs, *playback
        return tree_map_only(Tensor, lambda output: output.detach().clone(), result)


Playback = tuple[Callable[[], None], Any]  # and the outputs that it fills


def _tape(call: Callable[[], Any], keep: bool, lanes: int) -> tuple[Any, Playback | None]:
    # Also when it is not kept, because torch takes some other paths while it is watched. So every call rounds
    # alike, and a resumed run has the numbers of one that never stopped.
    with Recorder(keep) as recorder:
        result = call()
    return result, recorder.tape(result, lanes) if keep else None


def _capture(call: Callable[[], Any], keep: bool) -> tuple[Any, Playback | None]:
    if not keep:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # as torch asks of a warm-up
            result = call()
        torch.cuda.synchronize()
        return result, None
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = tree_map_only(Tensor, torch.detach, call())
    graph.replay()  # capturing runs nothing
    return result, (graph.replay, result)
