"""The Q-function at the end of a plan (van Bree 2021, equations 27 to 32), learned on the model's states."""

import copy

import torch
from torch import Tensor, nn

from worldsweep.agents.common.distributions import inverse_value_rescale, value_rescale
from worldsweep.agents.common.mlp import ACTIVATIONS, Mlp
from worldsweep.agents.common.replay import Batch
from worldsweep.agents.planet.model import WorldModel, from_rest
from worldsweep.agents.planet.views import Views
from worldsweep.envs.base import Actions, Choices

BURN_IN = 2  # frames of a chunk before its state knows the motion
EPSILON = 0.4  # the share of imagined actions that are random
SCALE = 4.0


class QFunction(nn.Module):
    """The networks predict rescaled values, since Q must be exact where it is small.

    No reward counts for more than the best that was really seen, because the model predicts greater ones.
    """

    best_reward: Tensor

    def __init__(self, model: WorldModel, actions: Actions | Choices) -> None:
        super().__init__()
        self.settings, self.actions, self.ends = model.settings.value, actions, model.ends
        hidden, activation = self.settings.hidden, ACTIVATIONS[model.settings.rssm.activation]
        self.online = Mlp(model.rssm.state_size + actions.size, hidden, hidden, 1, activation=activation)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.register_buffer("best_reward", torch.tensor(-torch.inf))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        return self._values(self.online, states, actions)

    def losses(self, states: Tensor, actions: Tensor, targets: Tensor, weights: Tensor) -> dict[str, Tensor]:
        """Equation 30. Every view of a step learns the one target."""
        predicted = self.online(torch.cat([states, actions], -1)).view(len(states), -1, targets.shape[1])
        errors = (predicted - (value_rescale(targets) / SCALE)[:, None]).square()
        return {"loss": (errors * weights[:, None]).mean(), "mean": targets.mean()}

    @torch.no_grad()
    def td_targets(self, model: WorldModel, views: Views, batch: Batch) -> list[Tensor]:
        """The arguments of `losses`, from chunks and from the steps that are imagined after them."""
        rewards, discount = batch.rewards, self.settings.discount
        is_step, continues = (~batch.is_first).float(), (~batch.is_terminal).float()
        self.best_reward.clamp_(min=rewards[1:].masked_fill(batch.is_first[1:], -torch.inf).amax())
        actions, first = from_rest(views.actions(batch.actions)), min(BURN_IN, len(rewards) - 1)
        is_first = batch.is_first.repeat(1, len(views)) if self.ends else None
        start = model.rssm.initial_state(actions.shape[1])
        states = model.observe(start, actions, model.embed(batch.observations), is_first)
        by_view = states[first:].unflatten(1, (len(views), -1)).transpose(0, 1)
        next_value = self.best(views, by_view.flatten(0, 2))[0].view_as(rewards[first:]) * continues[first:]
        steps = [
            (
                states[first - 1 : -1],
                actions[first:],
                rewards[first:] + discount * next_value,
                is_step[first:],
            )
        ]

        state, weight = states[-1], continues[-1:]
        action = self._random(rewards.shape[1], state.device)
        for _ in range(self.settings.imagined_steps):
            is_random = torch.rand(len(action), 1, device=state.device) < EPSILON
            taken = views.actions(self._random(len(action), state.device).where(is_random, action))[None]
            next_state, reward, chance = model.imagine(state, taken)
            (next_value, action), chance = self.best(views, next_state), views.mean(chance)
            target = views.mean(reward).minimum(self.best_reward) + discount * next_value * chance
            steps.append((state[None], taken, target, weight))
            state, weight = next_state, weight * chance
        return [torch.cat(column) for column in zip(*steps, strict=True)]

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

    def _values(self, network: nn.Module, states: Tensor, actions: Tensor) -> Tensor:
        ceiling = self.best_reward.nan_to_num(neginf=torch.inf) / (1 - self.settings.discount)
        ceiling = ceiling.maximum(self.best_reward) if self.ends else ceiling
        return inverse_value_rescale(SCALE * network(torch.cat([states, actions], -1))[..., 0]).minimum(
            ceiling
        )

    def _random(self, rows: int, device: torch.device) -> Tensor:
        return self.actions.to_vectors(self.actions.sample(rows, device))
