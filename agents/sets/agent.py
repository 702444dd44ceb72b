"""The set agents. Each is put together from Q-learning, model learning, Dyna and exploration."""

from dataclasses import replace
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from worldsweep.agents.base import Context, Episode, Learner, Piece, Policy, to_device, who_can
from worldsweep.agents.common.returns import ReturnRange
from worldsweep.agents.common.weights import load_weights
from worldsweep.agents.sets import controls, metrics, pictures
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.dyna import Dyna
from worldsweep.agents.sets.exploration import Exploration
from worldsweep.agents.sets.model_learning import ModelLearning
from worldsweep.agents.sets.networks import build_simulator, shape_of_codes
from worldsweep.agents.sets.q_learning import QLearning
from worldsweep.agents.sets.replay import Replay
from worldsweep.agents.sets.schedule import Schedule
from worldsweep.agents.sets.settings import SetSettings
from worldsweep.envs.base import Choices, EnvSpec, Outcome, Task
from worldsweep.planners.base import Notes, Planner
from worldsweep.planners.graph import GraphSearch

OF_EXPERIENCE = ("exploration.", "priorities.", "event_counts.")  # state that describes the replay


class SetAgent(Learner):
    Settings = SetSettings
    settings: SetSettings
    mixed_precision = False  # neighbouring actions' values differ by less than bfloat16 resolves
    stores_on_cpu = True

    def __init__(self, settings: SetSettings, context: Context) -> None:
        super().__init__(settings, context)
        spec, device = context.spec, context.compute.device
        if context.augmentation.input_shape != spec.observation_shape:
            raise ValueError("it takes no augmentation that changes the observations' shape")
        self.simulator = simulator = build_simulator(settings, context)
        controls.check_planner(simulator, context.planner)
        self.cells, self.choices = simulator.encoder.cells, Choices(simulator.actions)
        self.schedule = schedule = Schedule(
            settings, context, simulator.model.settings if simulator.model else None
        )
        self.explorers = settings.exploration.explorers
        capacity = min(
            settings.capacity, context.steps, settings.capacity if spec.cells else settings.frame_capacity
        )
        self.replay = replay = Replay(capacity, shape_of_codes(spec), device)

        self.dyna = self.q_learning = self.model_learning = None
        if settings.imagined_starts:
            if not (simulator.model or self.knows_dynamics):
                raise ValueError("agent.imagined_starts needs a model; valid choices: agent=dyna, dyna_star")
            self.uncounted = self.explorers * (settings.imagined_starts == "scouts")
            self.dyna = Dyna(self.simulate, replay, simulator.actions, scouts=self.uncounted)
        if settings.value and simulator.value:
            self.q_learning = QLearning(
                settings.value,
                simulator.encoder,
                simulator.value,
                settings.discount,
                replay,
                schedule.value_updates,
            )
        if simulator.model:
            self.model_learning = ModelLearning(
                simulator.model_encoder, simulator.model, settings.losses, replay, schedule.model_updates
            )
        self.exploration = Exploration(settings.exploration, self.environments, simulator).to(device)
        self.returns = ReturnRange(
            settings.returns[0], settings.returns[1], settings.discount, self.environments
        )
        self.modules = nn.Module()
        for name in ("exploration", "q_learning", "model_learning"):
            self.modules.add_module(name, getattr(self, name))

    @classmethod
    def accepts(cls, spec: EnvSpec) -> None:
        spec.check_frames()
        if spec.sight not in ("grids", "frames") or not isinstance(spec.actions, Choices):
            raise ValueError(f"it takes grids or frames, and discrete actions. {who_can(spec)}")

    def adopt(self, untrained: list[Tensor]) -> None:
        if self.model_learning:
            self.model_learning.optimiser.adopt(self.model_learning, untrained)

    # Acting

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        controls.check_planner(self.simulator, planner)
        trained = self.context.spec
        if (
            self.settings.layer.tail != "learned"
            and self.simulator.encoder.has_cells
            and spec.cells == trained.cells
        ):
            spec = replace(spec, observation_shape=trained.observation_shape)
        super().check(spec, self.context.planner)

    def planner_for(self, task: Task, planner: Planner) -> Planner:
        return controls.planner_for(task, planner)

    def control_policies(self, task: Task, planner: Planner) -> dict[str, Planner]:
        return controls.control_policies(self.simulator, task, planner)

    def policy(self, rows: int, planner: Planner) -> Policy:
        notes: list[Notes] = [{} for _ in range(rows)]

        @torch.no_grad()
        def act(observation: Tensor, active: Tensor) -> Tensor:
            state = self.simulator.start(self.cells.codes(observation[active]))
            chosen = planner.choose(
                self.simulator, state, [notes[row] for row in active.nonzero()[:, 0].tolist()]
            )
            chosen = self.choices.with_noise(chosen, self.settings.exploration.epsilon_evaluation)
            return chosen.new_zeros(rows).masked_scatter(active, chosen)

        return act

    @torch.no_grad()
    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        if (epsilon := self.schedule.epsilon(self.replay.count)) == 1:
            return self.choices.sample(len(observation), observation.device)
        return self.choices.with_noise(self.choose_exploring(self.cells.codes(observation), first), epsilon)

    def choose_exploring(self, codes: Tensor, first: Tensor) -> Tensor:
        counts = self.model_learning.event_counts if self.model_learning else None
        return self.exploration(self.context.planner, counts, codes, first)

    # Learning

    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        obs, next_obs = self.cells.codes(torch.stack([observation, next_observation]))
        steps = Transitions(obs, action, self.returns.scaled(outcome), outcome.terminated, next_obs)
        steps = self.dyna.take_scouts(steps) if self.dyna else steps
        self.cells.update(steps)
        steps = Transitions(*(to_device(column, self.replay.device) for column in steps))
        self.exploration.update(steps)
        slots = self.replay.store(steps)
        if self.q_learning:
            self.q_learning.set_initial_priority(slots)
        if self.model_learning:
            self.model_learning.set_initial_priority(slots, steps, self.schedule.screens(self.replay.count))

    def updates_due(self, step: int) -> int:
        return self.schedule.updates_due(step)

    def update(self, number: int) -> dict[str, Tensor]:
        logged, real = dict[str, Tensor](), None
        if (q_learning := self.q_learning) and number in q_learning.updates:
            slots, weights = q_learning.sample()
            batch = real = self.augmented(self.replay.transitions(slots))
            if self.dyna:
                imagined = self.augmented(self.dyna.imagine(len(slots)))
                batch = Transitions(*map(torch.cat, zip(real, imagined, strict=True)))
            logged = q_learning.update(number, batch, slots, weights)
        if (model_learning := self.model_learning) and model_learning.is_due(number):
            if model_learning.priorities and model_learning.settings.batch_size:
                slots, real = model_learning.priorities.sample(model_learning.settings.batch_size)[0], None
            elif real is None:  # it shares the batch of Q-learning, which has not begun
                assert q_learning
                slots = self.replay.sample_slots(q_learning.settings.batch_size)
            logged |= model_learning.update(
                number, real or self.augmented(self.replay.transitions(slots)), slots
            )
        return logged

    def augmented(self, steps: Transitions) -> Transitions:
        observations = self.cells.observations(torch.stack([steps.obs, steps.next_obs]))
        inputs, _, actions = self.context.augmentation(observations, steps.action[None])
        obs, next_obs = self.cells.perceived(self.cells.codes(inputs))
        return steps._replace(obs=obs, action=actions[0], next_obs=next_obs)

    def simulate(self, codes: Tensor, action: Tensor) -> Transitions:
        """Dyna's model."""
        return self.simulator.transitions(codes, action[:, None])

    # What the model knows

    @torch.no_grad()
    def imagine(self, observations: Tensor, actions: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        if not (self.simulator.model and self.simulator.encoder.has_cells):
            return super().imagine(observations, actions, plan)
        codes, steps = self.cells.codes(observations[-1]), []
        for action in plan:
            step = self.simulator.transitions(codes, action[:, None])
            codes = step.next_obs
            steps.append(
                (self.cells.observations(codes), self.returns.unscaled(step.reward, step.terminated))
            )
        predicted, rewards = map(torch.stack, zip(*steps, strict=True))
        return predicted, rewards

    @torch.no_grad()
    def transition_metrics(
        self, observation: Tensor, next_observation: Tensor, reward: Tensor, terminated: Tensor
    ) -> dict[str, Tensor]:
        if not self.simulator.model:
            return {}
        truth = self.cells.codes(next_observation), self.returns.rescaled(reward, terminated), terminated
        return metrics.accuracy(self.simulator, self.cells.codes(observation), truth)

    @torch.no_grad()
    def pictures(self, episode: Episode) -> dict[str, Image]:
        if not episode.pictures:
            return {}
        codes, planner = self.cells.codes(episode.observations), self.context.planner
        found = pictures.attention(self.simulator, codes, episode)
        if isinstance(planner, GraphSearch):
            found["graph"] = pictures.searched(self.simulator, planner, codes[:1], episode.pictures[0])
        return found

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        return {
            "modules": self.modules.state_dict(),
            "optimisers": {name: part.optimiser.state_dict() for name, part in self._learners().items()},
            "scouted": [*self.dyna.starts.pieces().values()] if self.dyna and self.dyna.scouts else [],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.modules.load_state_dict(saved["modules"])
        for name, part in self._learners().items():
            part.optimiser.load_state_dict(saved["optimisers"][name])
        for piece in saved["scouted"]:
            assert self.dyna
            self.dyna.starts.load(piece)

    def load_weights(self, saved: dict[str, Any]) -> None:
        load_weights(self.modules, saved["modules"], leaving=OF_EXPERIENCE)

    def experience_bytes(self) -> int:
        return self.replay.capacity * self.replay.row_bytes

    def experience(self) -> dict[str, Piece]:
        return self.replay.pieces()

    def load_piece(self, piece: Piece) -> None:
        self.replay.load(piece)

    def _learners(self) -> dict[str, QLearning | ModelLearning]:
        both = {"value": self.q_learning, "model": self.model_learning}
        return {name: part for name, part in both.items() if part}


class DynaStar(SetAgent):
    """Dyna with the true environment as its model."""

    knows_dynamics = True

    def __init__(self, settings: SetSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not context.truth or not context.truth.defines("simulate"):
            raise ValueError(f"it needs an environment that can `simulate`. {who_can(context.spec)}")

    def simulate(self, codes: Tensor, action: Tensor) -> Transitions:
        assert self.context.truth
        result = self.context.truth.simulate(self.cells.symbols[codes], action)
        assert result
        next_observation, reward, terminated = result
        reward = self.returns.rescaled(reward, terminated)
        return Transitions(codes, action, reward, terminated, self.cells.codes(next_observation))
