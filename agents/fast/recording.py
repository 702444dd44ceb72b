"""Functions that are played back once Python has run them: as a CUDA graph, or from a tape.

These networks are so small that Python, autograd and views cost more than their arithmetic.
"""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from worldsweep.agents.fast.graphs import Graphs
from worldsweep.agents.fast.guards import VALUES, Guard, Trace, Unrecordable
from worldsweep.agents.fast.tape import Call, Recorder
from worldsweep.agents.fast.threads import recording

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MOST_SIGNATURES = 256
STRIKES = 4  # failures in a row, after which a function is said to be slow and is tried ever more seldom
WORTH_IT = 50  # playbacks, which repay a recording
LONGEST_WAIT = 1024  # calls


class Playback(NamedTuple):
    inputs: list[Any]
    play: Callable[[], None]
    outputs: list[Any]
    layout: Any


@dataclass
class Signature:
    """What is known of the calls with one combination of arguments."""

    run: Callable[[Callable[[], Any], Trace, bool], Call]
    guard: Guard | None = None
    playback: Playback | None = None
    repeats: int = 0  # calls that have left the guard whole
    strikes: int = 0
    wait: int = 0


class Recorded(Generic[Arguments, Result]):
    """It gives what the function gives, whatever the function does.

    There is a recording for each combination of its tensors' shapes and its other arguments' values. Only
    torch's operations are played back, so one is made only of a call that changes nothing in Python and
    reads no tensor's values. It is dropped as soon as something that the call read has changed.
    """

    def __init__(
        self,
        function: Callable[Arguments, Result],
        device: torch.device,
        threads: int = 1,
        guarded: bool = True,
        watched: Callable[[], object] = bool,
    ) -> None:
        """`threads` is how many of the function's microbatches a CPU plays side by side.

        Only a function that is known to depend on nothing but tensors can do without being `guarded`.
        Its recordings are dropped when `watched` gives another object, such as a tensor that is replaced.
        """
        self.guarded, self.watched, self.seen = guarded, watched, watched()
        self.__wrapped__, self.kind = function, "cpu" if device.type == "cpu" else "cuda"
        self.threads = threads
        self.signatures: dict[object, Signature] = {}
        self.said = False

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if recording.get():
            return self.__wrapped__(*arguments, **keywords)
        if self.watched() is not self.seen:
            self.seen, self.signatures = self.watched(), {}
        leaves, layout = tree_flatten((arguments, keywords))
        known = self._signature(leaves, layout)
        if known.guard and (change := known.guard.change()):
            self._strike(known, f"reads {change}, which keeps changing")
        if not known.playback:
            return self._through_python(known, leaves, layout)
        inputs, play, outputs, layout = known.playback
        for own, given in zip(inputs, leaves, strict=True):
            if isinstance(own, Tensor):
                own.copy_(given)
        play()
        known.repeats += 1
        return tree_unflatten(
            [each.clone() if isinstance(each, Tensor) else each for each in outputs], layout
        )

    def _signature(self, leaves: list[Any], layout: Any) -> Signature:
        kinds = [
            (each.shape, each.dtype, each.requires_grad) if isinstance(each, Tensor) else each
            for each in leaves
        ]
        key = (layout, torch.is_grad_enabled(), torch.is_autocast_enabled(self.kind), *kinds)
        try:
            if key in self.signatures or len(self.signatures) < MOST_SIGNATURES:
                return self.signatures.get(key) or self.signatures.setdefault(
                    key, Signature(self._recorder())
                )
            self._say("is given other Python values in every call")
        except TypeError as error:
            self._say(f"is given an {error}")
        return Signature(self._recorder(), wait=1)

    def _recorder(self) -> Callable[[Callable[[], Any], Trace, bool], Call]:
        return partial(_tape, threads=self.threads) if self.kind == "cpu" else Graphs()

    def _through_python(self, known: Signature, leaves: list[Any], layout: Any) -> Any:
        inputs = [
            each.clone(memory_format=torch.contiguous_format) if isinstance(each, Tensor) else each
            for each in leaves
        ]
        copies = [
            (own, given, own._version) for own, given in zip(inputs, leaves, strict=True) if own is not given
        ]
        (arguments, keywords), trace = tree_unflatten(inputs, layout), Trace()

        def call() -> Any:
            if known.wait or not self.guarded:
                return self.__wrapped__(*arguments, **keywords)
            with trace.listening():
                return self.__wrapped__(*arguments, **keywords)

        token = recording.set(True)
        try:
            # The first call is not kept, since it shows what to guard, and makes what is made only once.
            result, obstacle, record = known.run(call, trace, bool(known.guard))
        finally:
            recording.reset(token)
        for own, given, version in copies:
            if own._version != version:
                given.copy_(own)
                obstacle = "changes a tensor that it is given"
        if known.wait:
            known.wait -= 1
            return result
        try:
            if obstacle := obstacle or _obstacle_in(result):
                raise Unrecordable(obstacle)
            if known.guard and (change := known.guard.change()):
                raise Unrecordable(f"changes {change}")
            if not known.guard or not trace.ran.keys() <= known.guard.ran.keys():
                others = [each for each in leaves if not isinstance(each, Tensor)]
                known.guard, known.repeats = Guard(trace, *[self.__wrapped__, *others] * self.guarded), 0
                return result
        except Unrecordable as error:
            self._strike(known, str(error))
            return result
        known.repeats, token = known.repeats + 1, recording.set(True)
        try:
            if record:
                play, outputs = record()
                known.playback = Playback(inputs, play, *tree_flatten(outputs))
        except Unrecordable as error:  # a graph that has failed once is not tried again
            known.guard, known.wait = None, sys.maxsize
            self._say(str(error))
        finally:
            recording.reset(token)
        return tree_map_only(Tensor, torch.clone, result)

    def _strike(self, known: Signature, cause: str) -> None:
        known.strikes = 1 if known.repeats >= WORTH_IT else known.strikes + 1
        known.guard, known.playback, known.repeats = None, None, 0
        if known.strikes >= STRIKES:
            known.wait = min(2**known.strikes, LONGEST_WAIT)  # a schedule may come to its end
            self._say(cause)

    def _say(self, cause: str) -> None:
        if not self.said:
            function = getattr(self.__wrapped__, "func", self.__wrapped__)
            name = getattr(function, "__qualname__", type(function).__name__).partition(".<locals>")[0]
            log.warning(
                "%s runs through Python, which is slower than a recording, because it %s.", name, cause
            )
        self.said = True


def _obstacle_in(result: Any) -> str | None:
    for leaf in tree_leaves(result):
        if isinstance(leaf, Tensor) and leaf.requires_grad:
            return "gives a tensor that needs a gradient"
        if not isinstance(leaf, (Tensor, *VALUES)):
            return f"gives a {type(leaf).__name__}"
    return None


def _tape(call: Callable[[], Any], trace: Trace, keep: bool, threads: int) -> Call:
    # Also when it is not kept, because torch takes some other paths while it is watched. So every call rounds
    # alike, and a resumed run has the numbers of one that never stopped.
    with Recorder(trace, keep) as recorder:
        result = call()
    return Call(result, recorder.obstacle, partial(recorder.tape, result, threads) if keep else None)
