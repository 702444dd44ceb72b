"""A trained agent outside its run."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import torch
from torch import Tensor

from worldsweep.agents.base import Compute, Learner, Policy
from worldsweep.envs.base import Choices, Environment, Outcome, Unsuited
from worldsweep.runner import randomness
from worldsweep.runner.checkpoint import position_of, read_state
from worldsweep.runner.evaluation import observation_for
from worldsweep.runner.parts import Parts, Trial
from worldsweep.runner.randomness import Stream
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError, parse, unknown
from worldsweep.store.fingerprint import Fingerprint
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.config.own_code import find_modules_in
from worldsweep.sweep.state.study_state import find_runs


class Rollout(NamedTuple):
    """One episode, as the agent saw it. A decision's reward is summed over its repeated actions."""

    observations: Tensor  # [decisions + 1, ...]
    actions: Tensor  # [decisions, ...]
    rewards: Tensor  # [decisions]
    terminated: bool


class Prediction(NamedTuple):
    """What a model expects after each action of a plan."""

    observations: Tensor
    rewards: Tensor


def load_agent(
    path: str | Path, *, device: str = "cpu", config_dir: str | Path | None = None
) -> "TrainedAgent":
    """The agent of one run's folder, as of its last checkpoint. Nothing in the folder is written to.

    `config_dir` is where your own modules are, as for the sweep.
    """
    runs = [run for run in find_runs([Path(path).expanduser()]) if not run.trained]
    if len(runs) > 1:
        raise UserError(f"{path} holds {len(runs)} runs. Name one, such as {runs[0].path}")
    find_modules_in(config_dir)
    return TrainedAgent(runs[0], torch.device(device))


class TrainedAgent:
    """`config` has its settings, `step` its environment steps, and `agent` the object that was trained.

    It leaves the global random generators as they were.
    """

    def __init__(self, folder: RunFolder, device: torch.device) -> None:
        if device.type == "cuda" and not torch.cuda.is_available():
            raise UserError("device=cuda: torch sees no GPU. Valid choice here: cpu")
        config, status = parse(RunConfig, folder.read_config()), folder.read_status()
        self.config, self.step, self._device = config.model_dump(), 0, device
        with randomness.set_aside(device, Stream.TRAINING, config.seed):
            self._parts = Parts(config, Compute(device, config.fast))
            self._random = randomness.get_state(device)
        self.agent = self._parts.agent
        if isinstance(self.agent, Learner):
            if not folder.checkpoint.exists() and not status.finished:
                raise UserError(f"{folder.path} has no checkpoint yet. Its state is {status.state}")
            state = read_state(folder.checkpoint)
            try:
                self.agent.load_state_dict(state["training"]["agent"])
            except (RuntimeError, KeyError) as error:
                raise UserError(
                    f"{folder.checkpoint} does not fit the agent that its config builds: {error}"
                ) from None
            self.step = position_of(state)["step"]
        changed = Fingerprint.of({}, {}, {}).changes_since(*status.code[-1:])
        if own := [name for name in changed if not name.startswith(("worldsweep.", "the "))]:
            warnings.warn(
                f"the code of {', '.join(own)} has changed since {folder.name} was trained", stacklevel=3
            )
        self._policy: Policy | None = None

    @property
    def tasks(self) -> list[str]:
        return [trial.name for trial in self._parts.trials]

    def rollout(self, episode: int = 0, task: str | None = None) -> Rollout:
        """Plays the test episode of that number, on the first of `tasks` unless another is named."""
        trial, stream = self._trial(task), (Stream.TEST, self.config["eval"]["seed"])
        with _plainly(), randomness.set_aside(self._device, *stream, episode):
            env: Environment = trial.env.build(1, stream, self._device)
            env.episodes_started, env.resumable = episode, False
            env.reset()
            agent, active = trial.agent, torch.ones(1, dtype=torch.bool, device=self._device)
            policy, observations = agent.policy(1, trial.planner), [observation_for(agent, env)]
            actions, outcomes = list[Tensor](), list[Outcome]()
            while not outcomes or not (outcomes[-1].terminated | outcomes[-1].truncated):
                actions.append(policy(observations[-1], active).clone())
                outcomes.append(env.checked_step(actions[-1], agent.action_repeat))
                observations.append(observation_for(agent, env))
        rewards, terminated = torch.cat([each.reward for each in outcomes]), bool(outcomes[-1].terminated)
        return Rollout(torch.cat(observations).cpu(), torch.cat(actions).cpu(), rewards.cpu(), terminated)

    def reset(self, env: gymnasium.Env[Any, Any] | None = None, task: str | None = None) -> None:
        """Begins an episode for `act`. An agent that sees rendered frames or a MiniGrid needs `env`."""
        if self.agent.privileged:
            raise UserError(
                "this agent acts on the true state, which a Gymnasium loop does not show. Use rollout"
            )
        trial = self._trial(task)
        with self._own_randomness():
            if not hasattr(self, "_spaces"):
                self._spaces: Environment = trial.env.build(1, (Stream.TEST, 0), self._device)
            self._spaces.reset()  # which empties a stack of frames
            self._policy, self._env, self._age = trial.agent.policy(1, trial.planner), env, 0

    def act(self, observation: Any) -> Any:
        """From a Gymnasium environment's observation to an action for it. Call it at every step."""
        if not self._policy:
            raise UserError("call reset at the start of each episode, before act")
        if self._age % self.agent.action_repeat == 0:
            with _plainly(), self._own_randomness():
                seen = self._spaces.from_gymnasium(observation, self._env).to(self._device)
                self._action = self._policy(seen[None], seen.new_ones(1, dtype=torch.bool))[0].cpu()
        self._age += 1
        return self._spaces.to_gymnasium(self._action)

    def imagine(
        self,
        observations: Sequence[Any] | Tensor,
        actions: Sequence[Any] | Tensor,
        plan: Sequence[Any] | Tensor,
    ) -> Prediction:
        """What its model predicts for `plan`, after `observations` with `actions` between them.

        All three are as in a `Rollout`.
        """
        spec = self.agent.context.spec
        kind = (
            ((), torch.long) if isinstance(spec.actions, Choices) else ((spec.actions.size,), torch.float32)
        )
        seen = self._sequence("observations", observations, spec.observation_shape, spec.dtype)
        taken, planned = self._sequence("actions", actions, *kind), self._sequence("plan", plan, *kind)
        if len(seen) != len(taken) + 1 or not len(planned):
            raise UserError(
                "imagine needs one observation more than actions, and a plan of at least one action. "
                f"It was given {len(seen)}, {len(taken)} and {len(planned)}"
            )
        if isinstance(spec.actions, Choices) and not all(
            0 <= each < spec.actions.count for each in [*taken, *planned]
        ):
            raise UserError(f"actions must be from 0 to {spec.actions.count - 1}")
        with _plainly(), self._own_randomness():
            return Prediction(*(each[:, 0].cpu() for each in self.agent.imagine(seen, taken, planned)))

    def _sequence(self, name: str, values: Any, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """As [time, 1, *shape]."""
        items = [torch.as_tensor(each) for each in values]
        for each in items:
            if each.shape != shape or (each.is_floating_point() and not dtype.is_floating_point):
                raise UserError(
                    f"each of the {name} must be {dtype} {[*shape]}, not {each.dtype} {[*each.shape]}"
                )
        return (torch.stack(items) if items else torch.empty(0, *shape)).to(self._device, dtype)[:, None]

    def _trial(self, task: str | None) -> Trial:
        if task is not None and task not in self.tasks:
            raise UserError(unknown("task", task, self.tasks))
        return self._parts.trials[self.tasks.index(task) if task else 0]

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        callers = randomness.get_state(self._device)
        randomness.set_state(self._random, self._device)
        try:
            yield
        finally:
            self._random = randomness.get_state(self._device)
            randomness.set_state(callers, self._device)


@contextmanager
def _plainly() -> Iterator[None]:
    try:
        yield
    except Unsuited as error:
        raise UserError(str(error)) from None
