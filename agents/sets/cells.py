"""Cells as whole numbers, and what experience has shown of them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from worldsweep.agents.base import to_device

UNKNOWN = -100  # which cross_entropy ignores
EVIDENCE = 100_000  # cells seen before it is settled which channels are noise


class Transitions(NamedTuple):
    """`obs` and `next_obs` are codes, [rows, width, height]. The others are [rows]."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    terminated: Tensor
    next_obs: Tensor


class Cells(nn.Module):
    """A cell's code spells its channels in mixed radix. The agent is told no code's meaning.

    A channel is noise if the best guess of its next value, from its value now, is more often wrong than not.
    """

    symbols: Tensor
    seen: Tensor
    successions: Tensor
    quiet: Tensor
    kinds: Tensor
    places: Tensor
    scramble: Tensor

    def __init__(self, sizes: tuple[int, ...], ignore_noise: bool, largest: int = 64 * 64) -> None:
        """`largest` is the most cells in a grid."""
        super().__init__()
        self.sizes, self.ignore_noise = sizes, ignore_noise
        count, widest = math.prod(sizes), max(sizes)
        self.register_buffer("seen", torch.zeros(count, dtype=torch.bool))
        self.register_buffer("successions", torch.zeros(len(sizes), widest, widest, dtype=torch.long))
        self.channels = torch.cartesian_prod(*map(torch.arange, sizes)).view(count, -1)  # by code
        self.strides = torch.tensor([math.prod(sizes[channel + 1 :]) for channel in range(len(sizes))])
        self.known = [0]  # `kinds`, as the CPU has them
        derived = {
            "symbols": self.channels.byte(),
            "scramble": torch.randint(2**31, (count + largest,), generator=torch.Generator().manual_seed(0)),
            "quiet": torch.arange(count),  # by code: the code with its noise set to 0
            "kinds": torch.zeros(1, dtype=torch.long),  # the codes that the networks have met
            "places": torch.zeros(count, dtype=torch.long),  # by code: its place in `kinds`
        }
        for name, value in derived.items():
            self.register_buffer(name, value, persistent=False)

    def codes(self, observation: Tensor) -> Tensor:
        """[..., channels] to [...]."""
        first, *others = observation.unbind(-1)
        codes = first.long()
        for size, channel in zip(self.sizes[1:], others, strict=True):
            codes = channel.long().add_(codes, alpha=size)
        return codes

    def observations(self, codes: Tensor) -> Tensor:
        return self.symbols[codes]

    def objects(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The grid of objects that a grid of codes becomes."""
        return shape

    def perceived(self, codes: Tensor) -> Tensor:
        return self.quiet.take(codes) if self.ignore_noise else codes

    def changed(self, steps: Transitions) -> Tensor:
        """Which objects differ by more than noise: [rows, objects]."""
        return (self.quiet.take(steps.obs) != self.quiet.take(steps.next_obs)).flatten(1)

    def identify(self, codes: Tensor) -> Tensor:
        """A hash of each grid, noise aside."""
        codes = self.quiet.take(codes).flatten(1)
        terms = self.scramble.take(codes) * self.scramble[len(self.seen) :][: codes.shape[1]]
        return (terms >> 12).sum(1)

    def event(self, steps: Transitions) -> Tensor:
        """A hash of what happened, wherever it did: the action, its outcome, and what turned into what."""
        before, after = (self.quiet.take(codes).flatten(1) for codes in (steps.obs, steps.next_obs))
        changes = self.scramble.take(before) * self.scramble.flip(0).take(after) >> 20
        outcome = 2 * steps.reward.ne(0).long() + steps.terminated
        return (changes * (before != after)).sum(1) + 4 * steps.action + outcome

    def update(self, steps: Transitions) -> None:
        """The evidence is kept on the CPU, as `steps` are, so that weighing it waits for no GPU."""
        news = not self.seen.take(torch.stack([steps.obs, steps.next_obs])).all()
        if unsettled := bool(self.successions[0].sum() < EVIDENCE):
            before, after = (self.channels[codes.flatten()] for codes in (steps.obs, steps.next_obs))
            channel = torch.arange(len(self.sizes)).expand_as(before)
            self.successions.index_put_((channel, before, after), torch.ones_like(before), accumulate=True)
        if news or unsettled:
            self.seen[steps.obs] = self.seen[steps.next_obs] = True
            self._conclude()

    def _conclude(self) -> None:
        signal = 2 * self.successions.amax(2).sum(1) >= self.successions.sum((1, 2))
        quiet, device = (self.channels * self.strides * signal).sum(1), self.quiet.device
        kinds = (quiet[self.seen] if self.ignore_noise else self.seen.nonzero()).unique()
        if len(kinds) and kinds.tolist() != self.known:
            self.known, self.kinds = kinds.tolist(), to_device(kinds, device)
        places = torch.full_like(quiet, UNKNOWN)
        places[self.known] = torch.arange(len(self.known))
        self.quiet.copy_(to_device(quiet, device))
        self.places.copy_(to_device(places, device))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        evidence = self.seen, self.successions
        super()._apply(fn, recurse)
        self.seen, self.successions = evidence
        return self

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self._conclude()
