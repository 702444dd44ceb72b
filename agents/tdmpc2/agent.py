"""TD-MPC2: learn a latent model for control by temporal differences, and act by planning in it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.base import Context, Learner, Piece, Policy, who_can
from worldsweep.agents.common.optimiser import Optimiser, constant, trapezoid, update_target
from worldsweep.agents.common.replay import Batch
from worldsweep.agents.common.returns import PercentileScale
from worldsweep.agents.common.weights import load_weights
from worldsweep.agents.tdmpc2.experience import Experience, each_augmented
from worldsweep.agents.tdmpc2.model import PolicyPrior, WorldModel
from worldsweep.agents.tdmpc2.settings import Tdmpc2Settings
from worldsweep.envs.base import Actions, EnvSpec, Outcome, Task
from worldsweep.planners.base import Planner, SequencePlanner


class Tdmpc2(Learner):
    Settings = Tdmpc2Settings
    settings: Tdmpc2Settings
    mixed_precision = False
    stores_on_cpu = True

    def __init__(self, settings: Tdmpc2Settings, context: Context) -> None:
        super().__init__(settings, context)
        space = context.spec.actions
        assert isinstance(space, Actions)
        self.space, self.action_repeat, self.explorers = space, settings.action_repeat, settings.explorers
        self.data, self.steps_stored = Experience(settings, context), 0
        self.discount = settings.discount or min(max(1 - 5 / self.data.episode, 0.95), 0.995)
        self.model, self.prior = WorldModel(settings, context), PolicyPrior(settings.networks, space)
        self.scale = PercentileScale()
        self.modules = nn.ModuleDict({"model": self.model, "prior": self.prior, "scale": self.scale})
        self.modules.to(context.compute.device)
        optimiser = partial(
            Optimiser,
            kind=settings.optimiser,
            learning_rate=settings.learning_rate,
            schedule=partial(trapezoid, decay=0.3) if settings.schedule == "trapezoid" else constant,
            beta2=settings.beta2,
            weight_decay=settings.weight_decay,
            clip_norm=settings.gradient_norm,
        )
        slower = dict.fromkeys(self.model.encoder.parameters(), settings.encoder_rate)
        self.optimisers = {
            "model": optimiser(self.model.parameters(), rates=slower),
            "policy": optimiser(self.prior.parameters(), epsilon=1e-5),
        }
        self.memory = self._no_memory(self.explorers, context.planner)

    @classmethod
    def accepts(cls, spec: EnvSpec) -> None:
        spec.check_frames()
        if spec.sight not in ("vectors", "frames", "stacks") or not isinstance(spec.actions, Actions):
            raise ValueError(f"it takes vectors or frames, and continuous actions. {who_can(spec)}")

    def adopt(self, untrained: list[Tensor]) -> None:
        self.optimisers["model"].adopt(self.model, untrained)

    # Learning

    def model_losses(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        """Equation 3 under "loss", its terms, and the "latents" that were predicted."""
        model, weights = self.model, self.settings.loss
        actions, rewards, ended = batch.actions[1:], batch.rewards[1:], batch.is_terminal[1:]
        with torch.set_grad_enabled(bool(model.added_losses)):
            encoded = model.encode(batch.observations[1:].flatten(0, 1)).unflatten(0, rewards.shape)
        rollout = [model.encode(batch.observations[0])]
        for action in actions:
            rollout.append(model.step(rollout[-1], action))
        latents, targets = torch.stack(rollout), self.td_targets(encoded, rewards, ended)

        consistency = self._decayed((latents[1:] - encoded.detach()).square().mean(-1))
        reward = self._decayed(model.reward(latents[:-1], actions).loss(rewards))
        value = self._decayed(model.q(latents[:-1], actions, dropout=True).loss(targets).mean(0))
        terms = {
            "loss": weights.consistency * consistency + weights.reward * reward + weights.value * value,
            "loss/consistency": consistency,
            "loss/reward": reward,
            "loss/value": value,
            "value/mean": targets.mean(),
        }
        if model.termination_head:
            logits = model.termination_head(latents[1:])[..., 0]
            terms["loss/termination"] = functional.binary_cross_entropy_with_logits(logits, ended.float())
            terms["loss"] = terms["loss"] + weights.termination * terms["loss/termination"]
        embeddings = torch.cat([latents[:1], encoded])
        return model.added_losses(terms, batch, embeddings, latents, progress) | {"latents": latents}

    @torch.no_grad()
    def td_targets(self, next_latents: Tensor, rewards: Tensor, ended: Tensor) -> Tensor:
        """The next latents are those that were encoded, and not those that were predicted."""
        next_value = self.model.two_values(next_latents, self.prior(next_latents)[0], target=True).amin(0)
        return rewards + self.discount * ~ended * next_value

    def policy_losses(self, latents: Tensor) -> dict[str, Tensor]:
        """Equation 4."""
        actions, entropy = self.prior(latents)
        values = self.model.two_values(latents, actions, dropout=True).mean(0)
        objective = values / self.scale.update(values[0]) + self.settings.loss.entropy * entropy
        return {"loss": -self._decayed(objective), "entropy": entropy.mean()}

    def learn(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        metrics = self.optimisers["model"].minimise(self.model_losses, batch, progress)
        latents = metrics.pop("latents")[: self.settings.policy_latents]
        policy = self.optimisers["policy"].minimise(self.policy_losses, latents)
        update_target(self.model.target_q_heads, self.model.q_heads, self.settings.target_rate)
        return metrics | {"loss/policy": policy["loss"], "policy/entropy": policy["entropy"]}

    def _decayed(self, values: Tensor) -> Tensor:
        """The mean of [time, rows], in which step t has the weight λ^t."""
        return (
            self.settings.loss.decay ** torch.arange(len(values), device=values.device) * values.mean(1)
        ).mean()

    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        self.data.replay.add(observation, action, outcome, next_observation)
        self.steps_stored += int(outcome.steps.sum())

    def updates_due(self, step: int) -> int:
        return self.data.updates_due(step)

    def update(self, number: int) -> dict[str, Tensor]:
        progress = number / self.updates_due(self.context.steps)
        for optimiser in self.optimisers.values():
            optimiser.prepare(progress)
        batch = self.data.sample()
        return self.learn(batch, batch.rewards.new_full((), progress))

    # Acting

    def decide(self, planner: Planner, inputs: Tensor, plan: Tensor, exploring: bool) -> Tensor:
        """The next plan. Without a planner it is the policy's one action."""
        latents, model = self.model.encode(inputs), Imagination(self.model, self.prior, self.discount)
        if not isinstance(planner, SequencePlanner):
            return (self.prior(latents)[0] if exploring else self.prior.mode(latents))[None]
        return (planner.plan_exploring if exploring else planner.plan)(model, latents, plan)

    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        # A trained agent fills its replay with what it can already do, or it would forget that.
        if self.steps_stored < self.data.seed_steps // (2 if self.context.pretrained else 1):
            self._remember(self.memory, observation, first)
            return self.space.sample(self.explorers, observation.device)
        action = self._act(self.context.planner, self.memory, observation, first, exploring=True)
        return self.space.clip(action + self.settings.action_noise * torch.randn_like(action))

    def policy(self, rows: int, planner: Planner) -> Policy:
        memory = self._no_memory(rows, planner)
        return lambda observation, active: self._act(planner, memory, observation, None, exploring=False)

    def control_policies(self, task: Task, planner: Planner) -> dict[str, Planner]:
        return {"noplan": Planner(None, self.space)} if isinstance(planner, SequencePlanner) else {}

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        super().check(spec, self.context.planner)
        if isinstance(planner, SequencePlanner) and planner.averaged:
            raise ValueError("it has no views to average; the valid choice is planner.averaged=false")

    @torch.no_grad()
    def _act(
        self,
        planner: Planner,
        memory: dict[str, Any],
        observation: Tensor,
        first: Tensor | None,
        exploring: bool,
    ) -> Tensor:
        stacks, augmentation = self._remember(memory, observation, first), self.context.augmentation
        if self.settings.vision.augment_acting and augmentation.independent:
            stacks = each_augmented(augmentation, stacks, memory["plan"])
        else:
            stacks = augmentation.for_acting(stacks)
        memory["plan"] = self.decide(planner, torch.cat([*stacks], 1), memory["plan"], exploring)
        return memory["plan"][0]

    def _no_memory(self, rows: int, planner: Planner) -> dict[str, Any]:
        horizon = planner.settings.horizon if isinstance(planner, SequencePlanner) else 1
        return {"plan": torch.zeros(horizon, rows, self.space.size, device=self.context.compute.device)}

    def _remember(self, memory: dict[str, Any], observation: Tensor, first: Tensor | None) -> Tensor:
        """Gives the latest observations, [stack, rows, ...]. An episode's first stands for earlier ones."""
        fresh = observation.expand(self.data.stack, *observation.shape)
        stacks = torch.cat([memory.get("stacks", fresh)[1:], observation[None]])
        if first is not None:
            stacks = fresh.where(first.view(-1, *[1] * (observation.ndim - 1)), stacks)
            memory["plan"] = memory["plan"].masked_fill(first[:, None], 0)
        memory["stacks"] = stacks
        return stacks

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        return {
            "modules": self.modules.state_dict(),
            "optimisers": {name: optimiser.state_dict() for name, optimiser in self.optimisers.items()},
            "replay": self.data.replay.state_dict(),
            "memory": self.memory,
            "steps_stored": self.steps_stored,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.modules.load_state_dict(saved["modules"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(saved["optimisers"][name])
        self.data.replay.load_state_dict(saved["replay"])
        self.memory = {name: each.to(self.context.compute.device) for name, each in saved["memory"].items()}
        self.steps_stored = saved["steps_stored"]

    def load_weights(self, saved: dict[str, Any]) -> None:
        load_weights(self.modules, saved["modules"])

    def experience(self) -> dict[str, Piece]:
        return self.data.replay.ring.pieces()

    def load_piece(self, piece: Piece) -> None:
        self.data.replay.ring.load(piece)


class Imagination:
    """What a planner is given."""

    def __init__(self, model: WorldModel, prior: PolicyPrior, discount: float) -> None:
        self.model, self.prior, self.discount = model, prior, discount

    def imagine(self, state: Tensor, actions: Tensor) -> Tensor:
        """Equation 6: the rewards on the way, and the value of following the policy from there."""
        model, total, weight = self.model, state.new_zeros(len(state)), state.new_ones(len(state))
        for action in actions:
            total = total + weight * model.reward(state, action).mean()
            state, weight = model.step(state, action), weight * self.discount
            if model.termination_head:
                weight = weight * (model.termination_head(state)[:, 0] <= 0)
        return total + weight * model.two_values(state, self.prior(state)[0]).mean(0)

    def propose(self, state: Tensor, horizon: int) -> Tensor:
        actions = [self.prior(state)[0]]
        for _ in range(horizon - 1):
            state = self.model.step(state, actions[-1])
            actions.append(self.prior(state)[0])
        return torch.stack(actions)
