"""PlaNet: learn a world model from pixels or vectors, and act by planning in it."""

import math
from functools import reduce
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from worldsweep.agents.base import Context, Episode, Learner, Piece, Policy, RandomEpisodes, who_can
from worldsweep.agents.optimisers import OPTIMISERS
from worldsweep.agents.planet.controller import Controller
from worldsweep.agents.planet.model import CACHED_PIXELS, Lesson, WorldModel
from worldsweep.agents.planet.pictures import real_and_imagined
from worldsweep.agents.planet.replay import Replay
from worldsweep.agents.planet.settings import PlanetSettings
from worldsweep.agents.planet.value import QFunction
from worldsweep.agents.planet.views import Views
from worldsweep.envs.base import EnvSpec, Outcome
from worldsweep.planners.base import Planner, SequencePlanner

MAX_EXPLORERS = 50
WARM_UP_SHARE = 0.03


class Planet(Learner):
    """With `data=random`, the thesis's: gather every episode at random, then train.

    With `data=collect`, Hafner's loop: after the seed episodes, rounds of updates alternate with
    steps that the planner takes. The last round follows the last step.
    """

    Settings = PlanetSettings
    settings: PlanetSettings
    splits_batches = True

    def __init__(self, settings: PlanetSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not isinstance(context.planner, SequencePlanner):
            raise ValueError("it acts only by planning; the valid choice is planner=cem")
        spec, steps, device = context.spec, context.steps, context.compute.device
        self.action_repeat = settings.action_repeat
        frames = math.ceil(min(spec.horizon, steps) / settings.action_repeat) + 1
        self.ends = settings.ends and spec.terminates
        if frames < settings.chunk_length and not self.ends:
            raise ValueError(
                f"agent.chunk_length is {settings.chunk_length}, but with steps={steps} and "
                f"agent.action_repeat={settings.action_repeat} no episode has more than {frames} frames"
            )
        self.random_steps = min(steps, settings.seed_steps or settings.seed_episodes * spec.horizon)
        stretch = math.ceil(min(settings.round_steps, spec.horizon) / settings.action_repeat)
        if settings.data == "random":
            self.random_steps, stretch = steps, spec.horizon
            if steps % spec.horizon == 0 and not self.ends:
                episodes = steps // spec.horizon
                self.explorers = max(n for n in range(1, MAX_EXPLORERS + 1) if episodes % n == 0)
        least = (
            (settings.chunk_length - 1) * settings.action_repeat if self.ends else min(steps, spec.horizon)
        )
        if self.random_steps < least:
            raise ValueError(
                f"its {self.random_steps} random steps do not fill a chunk of {settings.chunk_length} "
                f"frames; steps and agent.seed_steps must be at least {least}"
            )
        self.steps_stored = 0
        self.early_updates = round(settings.updates * (1 - settings.final_share))

        self.model = WorldModel(settings, context).to(device)
        trained: dict[str, nn.Module] = {"optimiser": self.model}
        self.value, self.views = None, Views(context.augmentation, spec.actions, settings.value.averaged)
        if settings.value.enabled:
            self.value = QFunction(self.model, context.planner.actions).to(device)
            trained["value_optimiser"] = self.value.online
        self.optimisers = {
            name: OPTIMISERS[settings.optimiser](
                module.parameters(), (0.9, settings.beta2), settings.epsilon, settings.weight_decay
            )
            for name, module in trained.items()
        }
        # Strided convolutions keep a CPU busy with arithmetic, and a tape would only copy their results.
        self.learn_model, self.learn_value = self._learn_model, self._learn_value
        if settings.vision.kind != "convolutions" or device.type != "cpu":
            self.learn_model = context.compute.recorded_model(self._learn_model)
            self.learn_value = context.compute.recorded(self._learn_value)
        capacity = math.ceil(steps / spec.horizon) * frames
        self.replay = Replay(
            spec, self.explorers, settings.chunk_length, stretch, capacity, device, self.ends
        )
        self.controller = Controller(self.model, self.value, context.planner, self.explorers)

    @classmethod
    def accepts(cls, spec: EnvSpec) -> None:
        spec.check_frames()
        if max(spec.cells, default=0) > 2:
            raise ValueError(f"it takes frames, vectors, or grids of ones and zeros. {who_can(spec)}")

    @classmethod
    def gains_from_bfloat16(cls, settings: PlanetSettings, device: torch.device) -> bool:
        return device.type != "cpu" or settings.vision.kind == "convolutions"

    def adopt(self, untrained: list[Tensor]) -> None:
        self.optimisers["optimiser"] = self.optimisers["optimiser"].extended(self.model, untrained)
        self.controller.model = self.model

    @torch.no_grad()
    def compile_kernels(self) -> None:
        self.model.imagine(self.model.blank_state(64), self.controller.last_plan[:1, :1].expand(-1, 64, -1))

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        super().check(spec, planner)
        Controller(self.model, self.value, planner, 1)

    def policy(self, rows: int, planner: Planner) -> Policy:
        controller = Controller(self.model, self.value, planner, rows)
        return lambda frame, _: controller(frame)

    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        if self.steps_stored < self.random_steps:
            return self.context.spec.actions.sample(self.explorers, observation.device)
        self.controller.forget(first)
        return self.controller(observation, exploring=True)

    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        self.replay.add(observation, self.context.spec.actions.to_vectors(action), outcome, next_observation)
        if self.model.standard:
            spec = self.context.spec
            self.model.standard.watch(spec.split(next_observation)[1] if spec.beside else next_observation)
        self.steps_stored += int(outcome.steps.sum())

    def updates_due(self, step: int) -> int:
        if step < self.random_steps:
            return 0
        if step >= self.context.steps:
            return self.settings.updates
        round_start = step - (step - self.random_steps) % self.settings.round_steps
        return self.early_updates * round_start // self.context.steps

    def update(self, number: int) -> dict[str, Tensor]:
        settings, space = self.settings, self.context.spec.actions
        frames, actions, rewards, marks = self.replay.sample(settings.batch_size, settings.balance)
        inputs, targets, told = self.context.augmentation(frames, space.from_vectors(actions))
        self.optimisers["optimiser"].prepare(self._schedule(number) * settings.learning_rate)
        final = number >= self.early_updates
        others = None if targets is inputs else targets, marks if self.ends else None
        metrics = self.learn_model(final, inputs, space.to_vectors(told), rewards, *others)
        if self.value:
            self.optimisers["value_optimiser"].prepare(self._schedule(number) * settings.value.learning_rate)
            metrics |= self.learn_value(self.views.inputs(frames), actions, rewards, marks)
        return metrics

    def _learn_model(self, final: bool, inputs: Tensor, *others: Any) -> dict[str, Tensor]:
        def piece(lesson: Lesson) -> dict[str, Tensor]:
            share = lesson.rewards.shape[1] / inputs.shape[1]
            terms = {name: share * term for name, term in self.model.losses(lesson, final).items()}
            gradient = self.optimisers["optimiser"].gradient(terms["loss"])
            return {name: term.detach() for name, term in terms.items()} | {"gradient": gradient}

        compute = self.context.compute
        count = min(compute.threads, inputs.numel() // CACHED_PIXELS)
        pieces = compute.in_pieces(piece, count, self.model.lesson(inputs, *others), dim=1)
        terms = {name: reduce(torch.add, [each[name] for each in pieces]) for name in pieces[0]}
        norm = self._descend("optimiser", terms.pop("gradient"))
        return terms | {"gradient_norm": norm}

    def _learn_value(self, *batch: Tensor) -> dict[str, Tensor]:
        assert self.value
        terms = self.value.loss(*self.value.examples(self.model, self.views, *batch))
        self._descend("value_optimiser", self.optimisers["value_optimiser"].gradient(terms["loss/value"]))
        self.value.follow()
        return {name: value.detach() for name, value in terms.items()}

    def _descend(self, name: str, gradient: Tensor) -> Tensor:
        """Gives the gradient's norm."""
        norm = gradient.norm()
        self.optimisers[name].step(gradient.mul_((self.settings.gradient_norm / (norm + 1e-6)).clamp(max=1)))
        return norm

    def _schedule(self, number: int) -> float:
        if self.settings.schedule == "constant":
            return 1.0
        progress = (number + 0.5) / self.settings.updates
        return min(progress / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * progress)) / 2

    @torch.no_grad()
    def examine(self, random_episodes: RandomEpisodes) -> dict[str, Tensor]:
        """The thesis's third experiment: the gap between a step's predicted reward and its mirror's."""
        if not (mirrors := self.context.spec.mirrors):
            return {}
        (frames, actions), vectors = random_episodes(), self.context.spec.actions.to_vectors
        plain = self.model.expected_rewards(frames, vectors(actions))
        mirrored = [
            self.model.expected_rewards(each.observation(frames), vectors(each.action(actions)))
            for each in mirrors
        ]
        return {"mirror_gap": (torch.stack(mirrored) - plain).abs().flatten() / self.action_repeat}

    def pictures(self, episode: Episode) -> dict[str, Image]:
        episode = episode._replace(actions=self.context.spec.actions.to_vectors(episode.actions))
        return (
            {"imagined": real_and_imagined(self.model, episode)}
            if self.context.spec.sight == "frames"
            else {}
        )

    def state_dict(self) -> dict[str, Any]:
        controller = self.controller
        return {
            "model": self.model.state_dict(),
            "value": self.value.state_dict() if self.value else None,
            **{name: optimiser.state_dict() for name, optimiser in self.optimisers.items()},
            "replay": self.replay.state_dict(),
            "controller": [controller.last_state, controller.last_plan, controller.last_action],
            "steps_stored": self.steps_stored,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.model.load_state_dict(saved["model"])
        if self.value:
            self.value.load_state_dict(saved["value"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(saved[name])
        self.replay.load_state_dict(saved["replay"])
        controller, device = self.controller, self.context.compute.device
        controller.last_state, controller.last_plan, controller.last_action = (
            part.to(device) for part in saved["controller"]
        )
        self.steps_stored = saved["steps_stored"]

    def experience(self) -> dict[str, Piece]:
        return self.replay.pieces()

    def load_piece(self, piece: Piece) -> None:
        self.replay.add_stretch(piece)
