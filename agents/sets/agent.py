"""One agent, whose settings make it DDQN, UP, CP, WM-CP, NOSET, Dyna or CP-Graph."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from worldsweep.agents.base import Context, Episode, Learner, Piece, Policy, who_can
from worldsweep.agents.sets import pictures
from worldsweep.agents.sets.cells import Transitions
from worldsweep.agents.sets.exploration import Exploration
from worldsweep.agents.sets.layers import Fusable
from worldsweep.agents.sets.learning import Descent, ModelLearning, ValueLearning
from worldsweep.agents.sets.networks import build_networks, shape_of_codes
from worldsweep.agents.sets.replay import Replay
from worldsweep.agents.sets.returns import Returns
from worldsweep.agents.sets.settings import SetSettings
from worldsweep.agents.sets.ways import can_be_recorded, check_planner, is_unvarying, other_ways, paper_way
from worldsweep.envs.base import Choices, EnvSpec, Outcome, Task
from worldsweep.planners.base import Notes, Planner
from worldsweep.planners.graph import GraphSearch

REMEMBERED = 1 << 24  # cells, of the states whose actions an evaluation keeps
SCOUTED = 1024  # states and actions kept for Dyna to imagine from


class SetAgent(Learner):
    Settings = SetSettings
    settings: SetSettings
    splits_batches = True
    mixed_precision = False  # neighbouring actions' values differ by less than bfloat16 resolves

    def __init__(self, settings: SetSettings, context: Context) -> None:
        super().__init__(settings, context)
        spec, model = context.spec, settings.model
        assert isinstance(spec.actions, Choices)
        self.choices = spec.actions
        in_codes = settings.imagined_starts or (model and model.encoder != "shared")
        if not spec.cells and (in_codes or not settings.value or settings.exploration.policy == "curious"):
            raise ValueError(f"it imagines whole observations, which it can only of grids. {who_can(spec)}")
        if context.augmentation.input_shape != spec.observation_shape:
            raise ValueError("it takes no augmentation that changes the observations' shape")
        self.mind = mind = build_networks(settings, context.spec)
        mind.compute = context.compute
        check_planner(mind, context.planner)
        if settings.imagined_starts and not (mind.model or self.knows_dynamics):
            raise ValueError("agent.imagined_starts needs a model; valid choices: agent=dyna, dyna_star")
        self.explorers = settings.exploration.explorers
        self.scouts = self.explorers if settings.imagined_starts == "scouts" else 0
        self.updates = self.updates_due(context.steps)
        if self.updates < (mind.model.settings.every if mind.model else 1) or context.steps < self.explorers:
            raise ValueError(
                f"steps={context.steps} ends before learning starts, after agent.warm_up={settings.warm_up}"
            )
        # WM-CP's first stage.
        self.random_steps = int(context.steps * settings.model.first_share) if settings.model else 0
        self.screened_steps = self.random_steps or context.steps
        self.model_updates = self.updates_due(self.random_steps) if self.random_steps else self.updates
        self.updates_before_values = self.model_updates if self.random_steps else 0

        device, shape = context.compute.device, shape_of_codes(spec)
        self.cells, capacity = mind.encoder.cells, min(settings.capacity, context.steps)
        capacity = capacity if spec.cells else min(capacity, settings.frame_capacity)
        low, high = settings.returns
        self.returns = Returns(low, high, settings.discount, self.explorers + self.scouts)
        self.replay = Replay(capacity, shape, device)
        self.scouted = Replay(max(SCOUTED, self.scouts), shape, device)
        self.exploration = Exploration(
            settings.exploration, self.explorers + self.scouts, mind.actions, len(self.cells.seen)
        )
        self.values = self.world = None
        if settings.value and mind.value:
            self.values = ValueLearning(settings.value, mind.encoder, mind.value, capacity, settings.discount)
        if mind.model:
            self.world = ModelLearning(mind.model_encoder, mind.model, capacity)
        self.modules = nn.Module()
        for name in ("exploration", "values", "world"):
            self.modules.add_module(name, getattr(self, name))
        self.modules.to(device)
        for module in self.modules.modules():
            if isinstance(module, Fusable) and context.compute.fast_cpu:
                module.fuse()
        self.descents: dict[str, Descent] = {}
        work = context.compute, math.prod(self.cells.objects(shape))
        if settings.value and self.values:
            trained = self.values.online[1] if self.random_steps else self.values.online
            self.descents["values"] = Descent(trained.parameters(), settings.value.optimiser, *work)
        if settings.model and self.world:
            self.descents["world"] = Descent(self.world.parameters(), settings.model.optimiser, *work)
        self._record()

    @classmethod
    def accepts(cls, spec: EnvSpec) -> None:
        spec.check_frames()
        if spec.sight not in ("grids", "frames") or not isinstance(spec.actions, Choices):
            raise ValueError(f"it takes grids or frames, and discrete actions. {who_can(spec)}")

    def _record(self) -> None:
        compute, planner = self.context.compute, self.context.planner
        recorded, self.kinds = compute.recorded_model, self.cells.kinds
        self.explored: Callable[..., Tensor] = partial(
            self.exploration, self.mind, planner, self.world and self.world.rarity
        )
        if self.settings.exploration.policy != "planner":
            self.explored = recorded(self.explored)
        elif can_be_recorded(planner):
            self.explored = compute.recorded(self.explored)
        if values := self.values:
            self.learn_values = recorded(partial(values.learn, self.descents["values"]))
        if world := self.world:
            self.learn_world = recorded(partial(world.learn, self.descents["world"]))
            self.welcome = recorded(world.welcome)

    def _follow_kinds(self) -> None:
        """Released code has no guard to notice that a new kind of cell has been met."""
        if self.context.compute.shortcuts and self.kinds is not self.cells.kinds:
            self._record()

    def adopt(self, untrained: list[Tensor]) -> None:
        if self.world:
            descent = self.descents["world"]
            descent.optimiser = descent.optimiser.extended(self.world, untrained)

    def compile_kernels(self) -> None:
        codes, zeros = (
            torch.zeros(2, *shape_of_codes(self.context.spec), dtype=torch.long),
            torch.zeros(2),
        )
        steps = Transitions(codes, zeros.long(), zeros, zeros.bool(), codes)
        if not self.context.compute.shortcuts:
            return
        if self.values:
            self.values.loss(steps, zeros)[0].backward()
        if self.world:
            self.world.model.losses(self.world.encoder, steps)
        self.mind.values(self.mind.start(codes))

    # Acting

    def check(self, spec: EnvSpec, planner: Planner) -> None:
        check_planner(self.mind, planner)
        trained = self.context.spec
        if self.settings.layer.tail != "learned" and self.mind.has_cells and spec.cells == trained.cells:
            spec = replace(spec, observation_shape=trained.observation_shape)
        super().check(spec, self.context.planner)

    def usual_way(self, task: Task, planner: Planner) -> Planner:
        return paper_way(task, planner)

    def other_ways(self, task: Task, planner: Planner) -> dict[str, Planner]:
        return other_ways(self.mind, task, planner)

    def policy(self, rows: int, planner: Planner) -> Policy:
        notes: list[Notes] = [{} for _ in range(rows)]
        known: dict[bytes, int] = {}

        def choose(codes: Tensor, active: Tensor) -> Tensor:
            if not (self.context.compute.shortcuts and is_unvarying(planner)):
                own = [notes[row] for row in active.nonzero()[:, 0].tolist()]
                return planner.choose(self.mind, self.mind.start(codes), own)
            # An agent that is stuck in a loop would otherwise think it through again until time runs out.
            if len(known) * codes[0].numel() > REMEMBERED:
                known.clear()
            keys = [grid.tobytes() for grid in codes.short().cpu().numpy()]
            if new := {key: row for row, key in enumerate(keys) if key not in known}:
                found = planner.choose(
                    self.mind, self.mind.start(codes[list(new.values())]), [{} for _ in new]
                )
                known.update(zip(new, found.tolist(), strict=True))
            return torch.tensor([known[key] for key in keys], device=codes.device)

        @torch.no_grad()
        def act(observation: Tensor, active: Tensor) -> Tensor:
            chosen = choose(self.cells.codes(observation[active]), active)
            chosen = self.choices.with_noise(chosen, self.settings.exploration.epsilon_evaluation)
            return chosen.new_zeros(rows).masked_scatter(active, chosen)

        return act

    @torch.no_grad()
    def explore(self, observation: Tensor, first: Tensor) -> Tensor:
        start, step = self.random_steps, self.replay.count
        epsilon = self.exploration.epsilon((step - start) / self.context.steps)
        if epsilon == 1 or step < self.settings.warm_up:
            return self.context.spec.actions.sample(len(observation), observation.device)
        return self.choices.with_noise(self.explored(self.cells.codes(observation), first), epsilon)

    # Learning

    def store(self, observation: Tensor, action: Tensor, outcome: Outcome, next_observation: Tensor) -> None:
        before, after = self.cells.codes(torch.stack([observation, next_observation]))
        steps = Transitions(before, action, self.returns.scaled(outcome), outcome.terminated, after)
        if self.scouts:  # what came of their actions is for the model to imagine
            start, taken = before[self.explorers :], action[self.explorers :]
            self.scouted.add(Transitions(start, taken, taken * 0, taken * 0, start))
            steps = Transitions(*(column[: self.explorers] for column in steps))
        self.cells.watch(steps)
        self._follow_kinds()
        self.exploration.watch(self.cells, steps)
        slots = self.replay.add(steps)
        if self.values:
            self.values.welcome(slots)
        if self.world:
            # A curious explorer seeks out the model's mistakes, so it always pays to note them at once.
            screened = self.world.model.settings.screening or self.settings.exploration.policy == "curious"
            self.welcome(
                slots, steps, screened and self.settings.warm_up < self.replay.count <= self.screened_steps
            )

    def updates_due(self, step: int) -> int:
        return max(0, step - self.settings.warm_up) // self.settings.update_every

    def update(self, number: int) -> dict[str, Tensor]:
        metrics: dict[str, Tensor] = {}
        values, world, skipped = self.values, self.world, self.updates_before_values
        batch = None
        if values and number >= skipped:
            slots, weights = values.draw(self.replay)
            batch = self._prepared(self.replay[slots])
            self.descents["values"].prepare((number - skipped) / (self.updates - skipped))
            metrics = self.learn_values(self._with_imagined(batch), slots, weights)
            if number == skipped:
                values.follow(1.0)  # the encoder may have learned since the target was made
            elif (number + 1) % values.settings.target_every == 0:
                values.follow(values.settings.target_rate)
        if world and number < self.model_updates and (number + 1) % world.model.settings.every == 0:
            if world.tree and world.model.settings.batch_size:
                slots, batch = world.tree.draw(world.model.settings.batch_size)[0], None
            elif batch is None:
                assert values
                slots = self.replay.uniform(values.settings.batch_size)
            self.descents["world"].prepare(number / self.model_updates)
            metrics |= self.learn_world(batch or self._prepared(self.replay[slots]), slots)
        return metrics

    def _prepared(self, steps: Transitions) -> Transitions:
        observations = self.cells.observations(torch.stack([steps.before, steps.after]))
        augmented = self.context.augmentation(observations, steps.action[None])
        before, after = self.cells.perceived(self.cells.codes(augmented.inputs))
        return steps._replace(before=before, action=augmented.actions[0], after=after)

    @torch.no_grad()
    def _with_imagined(self, real: Transitions) -> Transitions:
        if not self.settings.imagined_starts:
            return real
        source, rows = self.scouted if self.scouts else self.replay, len(real.action)
        starts = source[source.uniform(rows)]
        action = starts.action if self.scouts else torch.randint_like(starts.action, self.mind.actions)
        imagined = self._prepared(self._imagine(starts.before, action))
        return Transitions(*map(torch.cat, zip(real, imagined, strict=True)))

    def _imagine(self, codes: Tensor, action: Tensor) -> Transitions:
        return self.mind.transitions(codes, action[:, None])

    # Being examined

    @torch.no_grad()
    def foresight(
        self, observation: Tensor, following: Tensor, reward: Tensor, terminated: Tensor
    ) -> dict[str, Tensor]:
        if not self.mind.model:
            return {}
        actions = torch.arange(self.mind.actions, device=reward.device).expand(len(observation), -1)
        expected = self.mind.transitions(self.cells.codes(observation), actions)
        reward = self.returns.rescaled(reward, terminated)
        right = (expected.reward - reward).abs() < reward.abs() / 2
        verdicts = {
            "termination_recall": expected.terminated[terminated],
            "termination_precision": terminated[expected.terminated],
            "reward_recall": right[reward != 0],
            "reward_precision": right[expected.reward > 0.25],
        }
        if self.mind.has_cells:
            wrong = self.cells.changed(expected._replace(before=self.cells.codes(following)))
            verdicts["next_state"] = ~wrong.any(1)
        return verdicts

    @torch.no_grad()
    def pictures(self, episode: Episode) -> dict[str, Image]:
        if not episode.pictures:
            return {}
        mind, found = self.mind, {}
        codes = self.cells.codes(episode.observations)
        if mind.model and not mind.model.whole:
            found["attention"] = pictures.attention(mind, codes, episode)
        if isinstance(self.context.planner, GraphSearch):
            found["graph"] = pictures.searched(mind, self.context.planner, codes[:1], episode.pictures[0])
        return found

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        return {
            "modules": self.modules.state_dict(),
            "optimisers": {name: descent.optimiser.state_dict() for name, descent in self.descents.items()},
            "scouted": list(self.scouted.pieces().values()),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.modules.load_state_dict(saved["modules"])
        for name, descent in self.descents.items():
            descent.optimiser.load_state_dict(saved["optimisers"][name])
        for piece in saved["scouted"]:
            self.scouted.load(piece)
        self._follow_kinds()

    def experience_bytes(self) -> int:
        return sum(column.nbytes for column in self.replay.columns)

    def experience(self) -> dict[str, Piece]:
        return self.replay.pieces()

    def load_piece(self, piece: Piece) -> None:
        self.replay.load(piece)


class DynaStar(SetAgent):
    """Dyna with the true environment as its model."""

    knows_dynamics = True

    def __init__(self, settings: SetSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not context.truth or not context.truth.defines("simulate"):
            raise ValueError(f"it needs an environment that can `simulate`. {who_can(context.spec)}")

    def _imagine(self, codes: Tensor, action: Tensor) -> Transitions:
        assert self.context.truth
        result = self.context.truth.simulate(self.cells.symbols[codes], action)
        assert result
        following, reward, ends = result
        return Transitions(
            codes, action, self.returns.rescaled(reward, ends), ends, self.cells.codes(following)
        )
