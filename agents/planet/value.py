"""The Q-function at the end of a plan (van Bree 2021, equations 27 to 32), learned on the model's beliefs."""

import copy

import torch
from torch import Tensor, nn

from worldsweep.agents.planet.model import WorldModel, from_blank
from worldsweep.agents.planet.replay import FIRST, TERMINAL
from worldsweep.agents.planet.rssm import ACTIVATIONS
from worldsweep.agents.planet.views import Views
from worldsweep.envs.base import Actions, Choices

SETTLING = 2  # frames of a chunk before its belief knows the motion
STRAYING = 0.4  # the share of imagined actions that are random
SCALE = 4.0


class QFunction(nn.Module):
    """The networks give about the square root of Q (Pohlen et al. 2018), which must be exact where small.

    No reward counts for more than the best that was really seen, since the model dreams of greater ones.
    """

    best_reward: Tensor

    def __init__(self, model: WorldModel, actions: Actions | Choices) -> None:
        super().__init__()
        self.settings, self.actions, self.ends = model.settings.value, actions, model.ends
        hidden, activation = self.settings.hidden, ACTIVATIONS[model.settings.rssm.activation]
        self.online = nn.Sequential(
            nn.Linear(model.rssm.state_size + actions.size, hidden),
            activation(),
            nn.Linear(hidden, hidden),
            activation(),
            nn.Linear(hidden, 1),
        )
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.register_buffer("best_reward", torch.tensor(-torch.inf))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        return self._values(self.online, states, actions)

    def _values(self, network: nn.Module, states: Tensor, actions: Tensor) -> Tensor:
        ceiling = self.best_reward.nan_to_num(neginf=torch.inf) / (1 - self.settings.discount)
        ceiling = ceiling.maximum(self.best_reward) if self.ends else ceiling
        return _stretched(_apply(network, states, actions)).minimum(ceiling)

    def best(self, views: Views, states: Tensor) -> tuple[Tensor, Tensor]:
        """The target network's best value [rows] in `states` [views × rows, state], and its action.

        This is equation 32 with its 1/M and each view's own action. The stored next action would, from
        random data, teach a random policy's value.
        """
        count, space, rows = self.settings.proposals, self.actions, len(states) // len(views)
        if isinstance(space, Actions):
            ranks = torch.rand(count, 1, space.size, device=states.device).argsort(0)  # a Latin hypercube
            proposals = space.low + (space.high - space.low) / (count - 1) * ranks
        else:
            count, proposals = space.count, torch.eye(space.count, device=states.device)[:, None]
        each = self._values(
            self.target, states.expand(count, -1, -1), views.actions(proposals.expand(-1, rows, -1))
        )
        values, chosen = views.mean(each).max(0)
        return values, proposals[:, 0].index_select(0, chosen)

    @torch.no_grad()
    def examples(
        self, model: WorldModel, views: Views, inputs: Tensor, actions: Tensor, rewards: Tensor, marks: Tensor
    ) -> list[Tensor]:
        """States, actions, targets and weights, from chunks and from steps imagined after them."""
        real, going = (marks != FIRST).float(), (marks != TERMINAL).float()
        self.best_reward.clamp_(min=rewards[1:].masked_fill(marks[1:] == FIRST, -torch.inf).amax())
        discount, all_marks = self.settings.discount, marks.repeat(1, len(views)) if self.ends else None
        seen, first = from_blank(views.actions(actions), all_marks), min(SETTLING, len(actions) - 1)
        blank = model.blank_state(seen.shape[1])
        beliefs = model.observe(blank, seen, inputs, None if all_marks is None else all_marks == FIRST)
        by_view = beliefs[first:].unflatten(1, (len(views), -1)).transpose(0, 1)
        onwards = self.best(views, by_view.flatten(0, 2))[0].view_as(rewards[first:]) * going[first:]
        found = [(beliefs[first - 1 : -1], seen[first:], rewards[first:] + discount * onwards, real[first:])]
        state, weight = beliefs[-1], going[-1:]
        action = self._random(rewards.shape[1], state.device)
        for _ in range(self.settings.imagined_steps):
            strays = torch.rand(len(action), 1, device=state.device) < STRAYING
            taken = views.actions(self._random(len(action), state.device).where(strays, action))[None]
            following, gain, chance = model.imagine(state, taken)
            (onwards, action), chance = self.best(views, following), views.mean(chance)
            target = views.mean(gain).minimum(self.best_reward) + discount * onwards * chance
            found.append((state[None], taken, target, weight))
            state, weight = following, weight * chance
        return [torch.cat(column) for column in zip(*found, strict=True)]

    def _random(self, rows: int, device: torch.device) -> Tensor:
        return self.actions.to_vectors(self.actions.sample(rows, device))

    def loss(self, states: Tensor, actions: Tensor, targets: Tensor, weights: Tensor) -> dict[str, Tensor]:
        """Equation 30. Every view of a step learns the one target."""
        predicted = _apply(self.online, states, actions).unflatten(1, (-1, targets.shape[1]))
        return {
            "loss/value": ((predicted - _squeezed(targets)[:, None]).square() * weights[:, None]).mean(),
            "value/mean": targets.mean(),
        }

    @torch.no_grad()
    def follow(self) -> None:
        torch._foreach_lerp_(
            [*self.target.parameters()], [*self.online.parameters()], self.settings.target_rate
        )


def _apply(network: nn.Module, states: Tensor, actions: Tensor) -> Tensor:
    return network(torch.cat([states, actions], -1))[..., 0]


def _squeezed(values: Tensor) -> Tensor:
    return values.sign() * ((values.abs() + 1).sqrt() - 1) / SCALE


def _stretched(outputs: Tensor) -> Tensor:
    return outputs.sign() * ((SCALE * outputs.abs() + 1).square() - 1)
