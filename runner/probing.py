"""Trying an environment with the seeds and the calls of a run, before any run starts."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from worldsweep.envs.base import Environment, Unsuited
from worldsweep.runner.checkpoint import round_trip
from worldsweep.runner.parts import Part
from worldsweep.store.errors import UserError, where_raised

ROWS, STEPS = 2, 16
CPU = torch.device("cpu")


def probe(part: Part, stream: tuple[int, int]) -> None:
    with _naming(part):
        env: Environment = part.build(ROWS, stream, CPU)
        env.check_seeding()
        env.reset()
        _check_mirrors(env, _observed(env))
        for _ in range(STEPS):
            outcome = env.checked_step(env.spec.actions.sample(ROWS, CPU))
            if any(each.shape != (ROWS,) for each in outcome):
                shapes = {name: [*each.shape] for name, each in outcome._asdict().items()}
                raise Unsuited(f"a step must give one reward and one ending for each row, and gave {shapes}")
            _observed(env)
            if (ended := outcome.terminated | outcome.truncated).any():
                env.succeeded()
                env.reset(ended)
        part.build(ROWS, stream, CPU).load_state_dict(round_trip(env.state_dict()))


def _observed(env: Environment) -> Tensor:
    seen, shape, dtype = env.checked_observe(), [env.rows, *env.spec.observation_shape], env.spec.dtype
    if ([*seen.shape], seen.dtype) != (shape, dtype):
        raise Unsuited(f"observe must give {dtype} {shape}, and gave {seen.dtype} {[*seen.shape]}")
    if env.spec.cells and (seen >= torch.tensor(env.spec.cells)).any():
        raise Unsuited(f"observe gave a cell that is not below spec.cells, {env.spec.cells}")
    return seen


def _check_mirrors(env: Environment, observation: Tensor) -> None:
    action = env.spec.actions.sample(ROWS, CPU)
    for mirror in env.spec.mirrors:
        for function, given in ((mirror.observation, observation[None]), (mirror.action, action[None])):
            version = given._version
            function(given)
            if given._version != version:
                raise Unsuited("a mirror must give a new tensor, and this one changes the one it is given")


@contextmanager
def _naming(part: Part) -> Iterator[None]:
    try:
        yield
    except (Unsuited, UserError) as error:
        raise UserError(f"{part.label} cannot work: {error}") from None
    except Exception as error:  # an environment can raise anything
        raise UserError(f"{part.label} cannot work: {where_raised(error)}") from None
