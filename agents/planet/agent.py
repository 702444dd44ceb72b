"""PlaNet: learn a world model from pixels or vectors, and act by planning in it."""

import math
from functools import partial
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from worldsweep.agents.base import Context, Episode, Learner, Piece, Policy, RandomEpisodes, who_can
from worldsweep.agents.common.optimiser import Optimiser, constant, cosine, update_target
from worldsweep.agents.common.replay import Batch, SequenceReplay
from worldsweep.agents.common.weights import load_weights
from worldsweep.agents.planet import pictures
from worldsweep.agents.planet.controller import Controller
from worldsweep.agents.planet.model import WorldModel
from worldsweep.agents.planet.schedule import Schedule
from worldsweep.agents.planet.settings import PlanetSettings
from worldsweep.agents.planet.value import QFunction
from worldsweep.agents.planet.views import Views
from worldsweep.envs.base import EnvSpec, Outcome
from worldsweep.planners.base import Planner, SequencePlanner


class Planet(Learner):
    Settings = PlanetSettings
    settings: PlanetSettings
    stores_on_cpu = True

    def __init__(self, settings: PlanetSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not isinstance(context.planner, SequencePlanner):
            raise ValueError("it acts only by planning; the valid choice is planner=cem")
        spec, device = context.spec, context.compute.device
        self.schedule = schedule = Schedule(settings, context)
        self.action_repeat, self.explorers = settings.action_repeat, schedule.explorers
        self.fixed_data, self.steps_stored = settings.data == "random", 0

        own = settings.world_model
        self.model = own.build(WorldModel, settings, context) if own.target else WorldModel(settings, context)
        optimiser = partial(
            Optimiser,
            kind=settings.optimiser,
            schedule=cosine if settings.schedule == "cosine" else constant,
            beta2=settings.beta2,
            epsilon=settings.epsilon,
            weight_decay=settings.weight_decay,
            clip_norm=settings.gradient_norm,
        )
        self.optimisers = {
            "model": optimiser(self.model.to(device).parameters(), learning_rate=settings.learning_rate)
        }
        self.value, self.views = None, Views(context.augmentation, spec.actions, settings.value.averaged)
        if settings.value.enabled:
            self.value = QFunction(self.model, spec.actions).to(device)
            self.optimisers["value"] = optimiser(
                self.value.parameters(), learning_rate=settings.value.learning_rate
            )
        self.replay = SequenceReplay(
            spec,
            self.explorers,
            settings.chunk_length,
            schedule.stretch,
            settings.capacity,
            math.ceil(context.steps / spec.horizon) * schedule.frames,
            device,
            spanning=self.model.ends,
        )
        self.controller = self.make_controller(context.planner, self.explorers)

    @classmethod
    def accepts(cls, spec: EnvSpec) -> None:
        spec.check_frames()
        if max(spec.cells, default=0) > 2:
            raise ValueError(f"it takes frames, vectors, or grids of ones and zeros. {who_can(spec)}")

    @classmethod
    def gains_from_bfloat16(cls, settings: PlanetSettings, device: torch.device) -> bool:
        return settings.vision.kind == "convolutions"

    def adopt(self, untrained: list[Tensor]) -> None:
        self.optimisers["model"].adopt(self.model, untrained)
        self.controller.model = self.model

    # Acting

    def make_controller(self, planner: Planner, rows: int) -> Controller:
        return Controller(self.model, self.value, self.context.augmentation, planner, rows)

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        super().check(spec, planner)
        self.make_controller(planner, 1)

    def policy(self, rows: int, planner: Planner) -> Policy:
        controller = self.make_controller(planner, rows)
        return lambda observation, _: controller(observation)

    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        if self.steps_stored < self.schedule.random_steps:
            return self.context.spec.actions.sample(self.explorers, observation.device)
        self.controller.reset(first)
        return self.controller(observation, exploring=True)

    # Learning

    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        self.replay.add(observation, self.context.spec.actions.to_vectors(action), outcome, next_observation)
        self.model.preprocess.update(next_observation)
        self.steps_stored += int(outcome.steps.sum())

    def updates_due(self, step: int) -> int:
        return self.schedule.updates_due(step)

    def update(self, number: int) -> dict[str, Tensor]:
        settings, space = self.settings, self.context.spec.actions
        for optimiser in self.optimisers.values():
            optimiser.prepare((number + 0.5) / settings.updates)
        batch = self.replay.sample(settings.batch_size, settings.balance)
        inputs, targets, actions = self.context.augmentation(
            batch.observations, space.from_vectors(batch.actions)
        )
        augmented = batch._replace(
            observations=inputs,
            actions=space.to_vectors(actions),
            targets=None if targets is inputs else targets,
        )
        metrics = self.learn_model(augmented, batch.rewards.new_full((), number / settings.updates))
        if self.value:
            metrics |= self.learn_value(batch._replace(observations=self.views.inputs(batch.observations)))
        return metrics

    def learn_model(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        return self.optimisers["model"].minimise(
            self.model.losses, batch, self.model.sample_noise(batch), progress
        )

    def learn_value(self, batch: Batch) -> dict[str, Tensor]:
        assert self.value
        steps = self.value.td_targets(self.model, self.views, batch)
        outputs = self.optimisers["value"].minimise(self.value.losses, *steps)
        update_target(self.value.target, self.value.online, self.settings.value.target_rate)
        return {"loss/value": outputs["loss"], "value/mean": outputs["mean"]}

    # What the model knows

    @torch.no_grad()
    def imagine(self, observations: Tensor, actions: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        model, plan = self.model, self.context.spec.actions.to_vectors(plan)
        start = self._states(observations, actions)[-1]
        states = torch.stack([*model.rssm.imagine(start, lambda _, time: plan[time], len(plan), None)])
        decoded = model.decode(states.flatten(0, 1)).unflatten(0, states.shape[:2])
        return decoded, model.rewards(model.reward_head(states))

    @torch.no_grad()
    def model_metrics(self, random_episodes: RandomEpisodes) -> dict[str, Tensor]:
        """The thesis's third experiment: the gap between a step's predicted reward and its mirror's."""
        if not (mirrors := self.context.spec.mirrors):
            return {}
        frames, actions = random_episodes()
        mirrored = [self.expected_rewards(each.observation(frames), each.action(actions)) for each in mirrors]
        gaps = torch.stack(mirrored) - self.expected_rewards(frames, actions)
        return {"mirror_gap": gaps.abs().flatten() / self.action_repeat}

    def expected_rewards(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.model.rewards(self.model.reward_head(self._states(observations, actions)[1:]))

    @torch.no_grad()
    def pictures(self, episode: Episode) -> dict[str, Image]:
        if self.context.spec.sight != "frames":
            return {}
        real, seen = episode.observations[: pictures.SEEN + pictures.IMAGINED], pictures.SEEN
        actions = episode.actions[: len(real) - 1, None]
        history = real[:seen, None], actions[: seen - 1]
        decoded = [self.model.decode(self._states(*history)[:, 0])]
        if len(real) > seen:
            decoded.append(self.imagine(*history, actions[seen - 1 :])[0][:, 0])
        return {"imagined": pictures.real_and_imagined(real, torch.cat(decoded))}

    def _states(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The mean state after each of an episode's observations, between which `actions` were taken."""
        rssm, actions = self.model.rssm, self.context.spec.actions.to_vectors(actions)
        actions = torch.cat([actions.new_zeros(1, *actions.shape[1:]), actions])
        embeddings = self.model.embed(self.context.augmentation.for_acting(observations))
        return rssm.observe(rssm.initial_state(observations.shape[1]), actions, embeddings, None)[0]

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "value": self.value.state_dict() if self.value else None,
            "optimisers": {name: optimiser.state_dict() for name, optimiser in self.optimisers.items()},
            "replay": self.replay.state_dict(),
            "controller": self.controller.memory,
            "steps_stored": self.steps_stored,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.model.load_state_dict(saved["model"])
        if self.value:
            self.value.load_state_dict(saved["value"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(saved["optimisers"][name])
        self.replay.load_state_dict(saved["replay"])
        self.controller.memory = [part.to(self.context.compute.device) for part in saved["controller"]]
        self.steps_stored = saved["steps_stored"]

    def load_weights(self, saved: dict[str, Any]) -> None:
        load_weights(self.model, saved["model"])
        if self.value and saved["value"]:
            load_weights(self.value, saved["value"])

    def experience(self) -> dict[str, Piece]:
        return self.replay.ring.pieces()

    def load_piece(self, piece: Piece) -> None:
        self.replay.ring.load(piece)
