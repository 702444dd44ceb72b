"""From a config to the agent, environment, augmentation and planner that it names."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from worldsweep.agents.base import Agent, Compute, Context, Learner, who_can
from worldsweep.augment.base import Augmentation
from worldsweep.envs.base import Environment, Unsuited
from worldsweep.planners.base import Planner
from worldsweep.runner.acceleration import Acceleration
from worldsweep.runner.parameters import check_parameters
from worldsweep.runner.randomness import Stream
from worldsweep.runner.secrecy import revealed
from worldsweep.store.conditions import merged
from worldsweep.store.config import PARTS, RunConfig
from worldsweep.store.errors import UserError, parse, unknown
from worldsweep.store.secrets import REFERENCE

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
        settings.pop("_family_", None)  # which only chooses defaults
        try:
            found: Any = pkgutil.resolve_name(str(target))
        except Exception as error:  # a user's module can raise anything
            missing = isinstance(error, ModuleNotFoundError) and error.name == str(target).partition(".")[0]
            hint = ". Your own modules are looked for in the working folder and under --config-dir" * missing
            raise UserError(f"{label}: cannot import _target_ {target}: {error!r}{hint}") from None
        base = BASES[group]
        if base not in getattr(found, "__mro__", ()):
            raise UserError(f"{label}: {target} is not a subclass of {base.__module__}.{base.__name__}")
        if lacking := sorted(getattr(found, "__abstractmethods__", ())):
            raise UserError(f"{label}: {target} must define {', '.join(lacking)}")
        checked = parse(found.Settings, revealed(settings, group), prefix + group)
        _check_secrets(checked, settings, group)
        return cls(label, found, checked)

    def build(self, *arguments: Any) -> Any:
        return self.cls(self.settings, *arguments)

    def acceleration(self, compute: Compute) -> Acceleration:
        """Of an agent."""
        return Acceleration(self.cls, self.settings, compute, self.label)


@dataclass(frozen=True)
class Trial:
    """One task, played in one way."""

    name: str
    agent: Agent  # the run's own, unless it must be told the task's dynamics
    env: Part
    planner: Planner
    main: bool
    control: bool


class Parts:
    """Everything that a run is made of. Building it is also the check that the config can work."""

    def __init__(self, config: RunConfig, compute: Compute) -> None:
        self.parts = {group: Part.load(group, getattr(config, group)) for group in PARTS}
        agent, env, augment, planner = self.parts.values()
        self.device, self.acceleration = compute.device, agent.acceleration(compute)
        with _refusing(env):
            probe = env.build(1, (Stream.TRAINING, 0), self.device)
        self.modules = probe.modules()
        with _refusing(agent, env):
            agent.cls.accepts(probe.spec)
            if (agent.cls.privileged or agent.cls.knows_dynamics) and not probe.defines("transition"):
                raise ValueError(f"it needs the true dynamics, which are hidden. {who_can(probe.spec)}")
        with _refusing(augment, env):
            augmentation = augment.build(probe.spec)
        with _refusing(agent, env, planner):
            training_planner = planner.build(probe.spec.actions)
            truth = probe if agent.cls.privileged or agent.cls.knows_dynamics else None
            self.agent: Agent = agent.build(
                Context(
                    probe.spec,
                    training_planner,
                    augmentation,
                    self.acceleration.compute,
                    config.steps,
                    truth,
                    bool(config.init),
                )
            )
        if isinstance(self.agent, Learner):
            check_parameters(self.agent, agent.label)
        self.acceleration.apply(self.agent)
        self.trials = list(self._trials(config))

    def _trials(self, config: RunConfig) -> Iterator[Trial]:
        scoring, agent = config.eval, self.agent
        named = "_target_" in scoring.planner
        planner_part = Part.load(
            "planner", scoring.planner if named else config.planner | scoring.planner, "eval."
        )
        changed = merged(config.env, scoring.env)
        tasks = {task.name: task for task in Part.load("env", changed, "eval.").cls.tasks(scoring.env)}
        for name in dict.fromkeys(scoring.tasks or tasks):
            if name not in tasks:
                raise UserError("eval.tasks: " + unknown("task", name, list(tasks)))
            task = tasks[name]
            env = Part.load("env", changed | task.changes, f"task {name}: ")
            with _refusing(self.parts["agent"], env, planner_part):
                truth = env.build(1, (Stream.TRAINING, 0), self.device)
                self.modules += truth.modules()
                planner, player = planner_part.build(truth.spec.actions), agent
                agent.check(truth.spec, planner)
                if agent.context.truth and not isinstance(agent, Learner):
                    player = self.parts["agent"].build(replace(agent.context, spec=truth.spec, truth=truth))
            main = task.main or scoring.tasks is not None
            way = planner if named else agent.planner_for(task, planner)
            yield Trial(name, player, env, way, main, control=False)
            if task.main and scoring.controls:
                for suffix, other in agent.control_policies(task, planner).items():
                    yield Trial(f"{name}/{suffix}", player, env, other, main=False, control=True)

    def training_env(self, rows: int, seed: int) -> Environment:
        return self.parts["env"].build(rows, (Stream.TRAINING, seed), self.device)

    def defaults(self) -> dict[str, Any]:
        """The classes' own, with which runs were made before those settings existed."""
        return {group: _defaults(part.settings) for group, part in self.parts.items()}

    def complete(self, config: RunConfig) -> RunConfig:
        """`config` as it was typed, with the defaults of the parts' classes for what it leaves out."""
        update = {}
        for group, defaults in self.defaults().items():
            values, part = getattr(config, group), self.parts[group]
            for name, default in defaults.items():
                fuller = values | {name: _filled(values[name], default) if name in values else default}
                # A default is not validated, and so may not come back the same once it is written down.
                with suppress(UserError):
                    if fuller != values and repr(Part.load(group, fuller).settings) == repr(part.settings):
                        values = fuller
            update[group] = values
        return config.model_copy(update=update)


def _filled(value: Any, default: Any) -> Any:
    return merged(default, value) if isinstance(value, dict) and isinstance(default, dict) else value


def _defaults(settings: BaseModel) -> dict[str, Any]:
    found = {}
    for name, field in type(settings).model_fields.items():
        if isinstance(value := getattr(settings, name), BaseModel):
            found[name] = _defaults(value)
        elif not field.is_required():
            found[field.alias or name] = to_jsonable_python(
                field.get_default(call_default_factory=True), fallback=repr
            )
    return found


def _check_secrets(settings: BaseModel, values: Mapping[str, Any], prefix: str) -> None:
    """Only its class shows that a `SecretStr` is one, and by then its value would have been stored."""
    for name, given in values.items():
        if isinstance(value := getattr(settings, name, None), BaseModel) and isinstance(given, Mapping):
            _check_secrets(value, given, f"{prefix}.{name}")
        elif isinstance(value, SecretStr) and given and not REFERENCE.search(given):
            raise UserError(
                f"{prefix}.{name} is a secret. Export it, and give the variable's name, as in "
                f"'{prefix}.{name}=${{secret:MY_VARIABLE}}'"
            )


@contextmanager
def _refusing(part: Part, *others: Part) -> Iterator[None]:
    try:
        yield
    except (ValueError, Unsuited) as error:
        company = f" with {' '.join(other.label for other in others)}" if others else ""
        raise UserError(f"{part.label} cannot work{company}: {error}") from None
