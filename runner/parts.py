"""From a config to the agent, environment, augmentation and planner that it names."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from worldsweep.agents.base import Agent, Compute, Context, Learner
from worldsweep.augment.base import Augmentation
from worldsweep.envs.base import Environment
from worldsweep.planners.base import Planner
from worldsweep.runner.config import PARTS, RunConfig, UserError, parse
from worldsweep.runner.randomness import Stream

BASES: dict[str, Any] = {"agent": Agent, "env": Environment, "augment": Augmentation, "planner": Planner}


@dataclass(frozen=True)
class Part:
    """A class and its checked settings."""

    label: str
    cls: Any
    settings: BaseModel

    @classmethod
    def load(cls, group: str, values: Mapping[str, Any], prefix: str = "") -> "Part":
        settings = dict(values)
        label, target = f"{group}={settings.pop('name', '?')}", settings.pop("_target_", None)
        try:
            found: Any = pkgutil.resolve_name(str(target))
        except Exception as error:  # a user's module can raise anything
            raise UserError(f"{label}: cannot import _target_ {target}: {error!r}") from None
        base = BASES[group]
        if base not in getattr(found, "__mro__", ()):
            raise UserError(f"{label}: {target} is not a subclass of {base.__module__}.{base.__name__}")
        return cls(label, found, parse(found.Settings, settings, prefix + group))

    def build(self, *arguments: Any) -> Any:
        return self.cls(self.settings, *arguments)


class Parts:
    """Everything that a run is made of. Building it is also the check that the config can work."""

    def __init__(self, config: RunConfig, compute: Compute) -> None:
        self.parts = {group: Part.load(group, getattr(config, group)) for group in PARTS}
        agent, env, augment, planner = self.parts.values()
        self.device = compute.device
        self.eval_env = Part.load("env", config.env | config.eval.env, "eval.")
        eval_planner = Part.load("planner", config.planner | config.eval.planner, "eval.")

        with _refusing(env):
            probe = env.build(1, (Stream.TRAINING, 0), self.device)
            eval_spec = self.eval_env.build(1, (Stream.TRAINING, 0), self.device).spec
        with _refusing(augment, env):
            augmentation = augment.build(probe.spec)
        with _refusing(planner, env):
            training_planner = planner.build(probe.spec.actions)
            self.eval_planner: Planner = eval_planner.build(eval_spec.actions)
        with _refusing(agent, env, planner):
            dynamics = probe.transition if agent.cls.privileged else None
            self.agent: Agent = agent.build(
                Context(probe.spec, training_planner, augmentation, compute, config.steps, dynamics)
            )
        if isinstance(self.agent, Learner) and eval_spec.observation_shape != probe.spec.observation_shape:
            raise UserError(
                f"eval.env gives observations of shape {eval_spec.observation_shape}, "
                f"but {agent.label} is trained on {probe.spec.observation_shape}"
            )

    def training_env(self, rows: int, seed: int) -> Environment:
        return self.parts["env"].build(rows, (Stream.TRAINING, seed), self.device)

    def complete(self, config: RunConfig) -> RunConfig:
        """`config` with each part's settings as its class holds them, the class's defaults included."""
        return config.model_copy(
            update={
                group: getattr(config, group) | part.settings.model_dump(mode="json")
                for group, part in self.parts.items()
            }
        )


@contextmanager
def _refusing(part: Part, *others: Part) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        company = f" with {' '.join(other.label for other in others)}" if others else ""
        raise UserError(f"{part.label} cannot work{company}: {error}") from None
