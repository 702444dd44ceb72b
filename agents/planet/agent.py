"""PlaNet: learn a world model from pixels, and act by planning in it."""

import math
from functools import partial
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from worldsweep.agents.base import Context, Episode, Learner, Piece, Policy
from worldsweep.agents.planet.model import WorldModel
from worldsweep.agents.planet.pictures import real_and_imagined
from worldsweep.agents.planet.replay import Replay
from worldsweep.agents.planet.settings import PlanetSettings
from worldsweep.agents.soap import Soap
from worldsweep.envs.base import Outcome
from worldsweep.planners.base import Planner
from worldsweep.planners.cem import Cem

MAX_EXPLORERS = 50
WARM_UP_SHARE = 0.03


class Controller:
    """Follows one episode in each row with the model's filter, and plans from what it believes."""

    def __init__(self, model: WorldModel, planner: Planner, rows: int) -> None:
        assert isinstance(planner, Cem)
        self.model, self.planner = model, planner
        self.state = model.blank_state(rows)
        self.plan = planner.no_plan(rows, self.state.device)
        self.action = self.plan[0].clone()

    @torch.no_grad()
    def __call__(self, frame: Tensor, noise: float = 0.0) -> Tensor:
        first = ~self.state.any(dim=1, keepdim=True)
        origin = self.state = self.model.observe(self.state, self.action[None], frame[None])[0]
        if self.model.settings.start_at_rest:
            # One frame shows no motion, and the model would guess a speed typical of its data.
            origin = self.model.observe(origin, self.action[None], frame[None])[0].where(first, origin)
        self.plan = self.planner.plan(self.model, origin, self.plan)
        self.action = self.planner.actions.clip(self.plan[0] + noise * torch.randn_like(self.action))
        return self.action

    def forget(self, which: Tensor) -> None:
        self.state, self.plan, self.action = (
            memory.masked_fill(which[:, None], 0) for memory in (self.state, self.plan, self.action)
        )


class Planet(Learner):
    """With `data=random`, the thesis's: gather every episode at random, then train.

    With `data=collect`, Hafner's loop: after the seed episodes, rounds of updates alternate with
    steps that the planner takes. The last round follows the last step.
    """

    Settings = PlanetSettings
    settings: PlanetSettings

    def __init__(self, settings: PlanetSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not isinstance(context.planner, Cem):
            raise ValueError("it acts only by planning; the valid choice is planner=cem")
        spec, steps, device = context.spec, context.steps, context.compute.device
        self.action_repeat = settings.action_repeat
        frames = math.ceil(min(spec.horizon, steps) / settings.action_repeat) + 1
        if frames < settings.chunk_length:
            raise ValueError(
                f"agent.chunk_length is {settings.chunk_length}, but with steps={steps} and "
                f"agent.action_repeat={settings.action_repeat} no episode has more than {frames} frames"
            )
        self.random_steps = min(steps, settings.seed_episodes * spec.horizon)
        stretch = math.ceil(min(settings.round_steps, spec.horizon) / settings.action_repeat)
        if settings.data == "random":
            self.random_steps, stretch = steps, spec.horizon
            if steps % spec.horizon == 0:
                episodes = steps // spec.horizon
                self.explorers = max(n for n in range(1, MAX_EXPLORERS + 1) if episodes % n == 0)
        self.steps_stored = 0
        self.early_updates = round(settings.updates * (1 - settings.final_share))

        self.model = WorldModel(settings, context).to(device)
        optimiser = (
            Soap if settings.optimiser == "soap" else partial(torch.optim.AdamW, fused=context.compute.fast)
        )
        self.optimiser: torch.optim.Optimizer = optimiser(
            self.model.parameters(),
            lr=settings.learning_rate,
            betas=(0.9, settings.beta2),
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
        )
        capacity = math.ceil(steps / spec.horizon) * frames
        self.replay = Replay(spec, self.explorers, settings.chunk_length, stretch, capacity, device)
        self.controller = Controller(self.model, context.planner, self.explorers)

    def policy(self, rows: int, planner: Planner) -> Policy:
        controller = Controller(self.model, planner, rows)
        return lambda frame, _: controller(frame)

    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        if self.steps_stored < self.random_steps:
            return self.context.spec.actions.sample(self.explorers, observation.device)
        self.controller.forget(first)
        return self.controller(observation, self.settings.action_noise)

    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        self.replay.add(
            observation, action, outcome.reward, next_observation, outcome.terminated | outcome.truncated
        )
        self.steps_stored += int(outcome.steps.sum())

    def updates_due(self, step: int) -> int:
        if step < self.random_steps:
            return 0
        if step >= self.context.steps:
            return self.settings.updates
        round_start = step - (step - self.random_steps) % self.settings.round_steps
        return self.early_updates * round_start // self.context.steps

    def update(self, number: int) -> dict[str, Tensor]:
        chunks = self.replay.sample(self.settings.batch_size)
        losses = self.model.losses(chunks, final=number >= self.early_updates)
        self.optimiser.zero_grad()
        losses["loss"].backward()
        norm = torch.nn.utils.clip_grad_norm_(
            self.model.parameters(), self.settings.gradient_norm, foreach=self.context.compute.fast
        )
        self.optimiser.param_groups[0]["lr"] = self._learning_rate(number)
        self.optimiser.step()
        return {name: value.detach() for name, value in losses.items()} | {"gradient_norm": norm}

    def _learning_rate(self, number: int) -> float:
        if self.settings.schedule == "constant":
            return self.settings.learning_rate
        progress = (number + 0.5) / self.settings.updates
        share = min(progress / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * progress)) / 2
        return share * self.settings.learning_rate

    def pictures(self, episode: Episode) -> dict[str, Image]:
        return {"imagined": real_and_imagined(self.model, episode)}

    def state_dict(self) -> dict[str, Any]:
        controller = self.controller
        return {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "replay": self.replay.state_dict(),
            "controller": [controller.state, controller.plan, controller.action],
            "steps_stored": self.steps_stored,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.model.load_state_dict(saved["model"])
        self.optimiser.load_state_dict(saved["optimiser"])
        self.replay.load_state_dict(saved["replay"])
        controller, device = self.controller, self.context.compute.device
        controller.state, controller.plan, controller.action = (
            part.to(device) for part in saved["controller"]
        )
        self.steps_stored = saved["steps_stored"]

    def experience(self) -> dict[str, Piece]:
        return self.replay.pieces()

    def load_piece(self, piece: Piece) -> None:
        self.replay.add_stretch(piece)
