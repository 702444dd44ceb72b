"""Build each config's parts, to find what cannot work before any run starts. This runs in a worker."""

import io
import logging
import pkgutil
import sys
from dataclasses import replace
from logging.handlers import BufferingHandler

import joblib
import torch

from worldsweep.agents.base import Compute, Learner
from worldsweep.agents.common.hooks import targets_in
from worldsweep.envs.gym_settings import SimulatorSettings
from worldsweep.runner import hardware
from worldsweep.runner.checkpoint import round_trip
from worldsweep.runner.parts import Part, Parts
from worldsweep.runner.pretraining import load_source
from worldsweep.runner.probing import probe
from worldsweep.runner.randomness import Stream
from worldsweep.runner.secrecy import redacted, secrets_of
from worldsweep.store.config import RunConfig, SlurmConfig
from worldsweep.store.errors import UserError, where_raised
from worldsweep.store.fingerprint import fingerprint
from worldsweep.store.secrets import keys_of_secrets
from worldsweep.sweep.planning.plan import Checked

log = logging.getLogger(__name__)

PICTURES_AND_RECORDS = 1 << 20  # bytes
WITH_OPTIMISER = 4  # times the size of a state before the first update


_probed: set[str] = set()


def check(config: RunConfig) -> Checked:
    secrets, heard = secrets_of(config), BufferingHandler(sys.maxsize)
    logging.getLogger("worldsweep").addHandler(heard)
    try:
        checked = _check(config)
        for key in keys_of_secrets(config.model_dump()):
            log.warning(
                "%s is taken for a secret, so it is not stored, and is no part of the condition.", key
            )
    except UserError as error:
        raise UserError(redacted(str(error), secrets)) from None
    except Exception as error:  # the user's parts can raise anything
        if hardware.is_crowded(error):
            raise UserError(
                f"a GPU is full before any run has started: {str(error).splitlines()[0]}\n"
                "Free it, or choose others with CUDA_VISIBLE_DEVICES"
            ) from None
        raise UserError(redacted(f"the parts cannot be built: {where_raised(error)}", secrets)) from None
    finally:
        logging.getLogger("worldsweep").removeHandler(heard)
    warnings = dict.fromkeys(redacted(record.getMessage(), secrets) for record in heard.buffer)
    return checked._replace(warnings=list(warnings))


def _check(config: RunConfig) -> Checked:
    if isinstance(config.cluster, SlurmConfig):  # the hardware is the job's, so its worker checks that
        gpus = int(str(config.cluster.gpus).rpartition(":")[2]) if config.needs_gpu else 0
    else:
        gpus = len([each for each in hardware.choices(config) if each.device.type == "cuda"])
    parts = Parts(config, Compute(torch.device("cpu"), config.fast))
    if config.source and (config.source.exists() or not isinstance(parts.agent, Learner)):
        load_source(parts.agent, config)  # if it is missing, it matters only to runs that have not begun
    uses = [(parts.parts["env"], (Stream.TRAINING, config.seed))]
    uses += [(trial.env, (Stream.TEST, config.eval.seed)) for trial in parts.trials]
    for env, stream in uses:
        if (key := repr((env.cls, env.settings, stream))) not in _probed:
            probe(_in_one_process(env), stream)
            _probed.add(key)
    if config.fast and not gpus and config.cluster.name == "local":
        torch.set_num_threads(1)  # as in a run, or some kernels are passed over
        parts.acceleration.compile_kernels(parts.agent)
    classes = [*(part.cls for part in parts.parts.values()), *(type(trial.planner) for trial in parts.trials)]
    state = replay = 0
    if isinstance(parts.agent, Learner):
        round_trip(saved := parts.agent.state_dict())
        torch.save(saved, buffer := io.BytesIO())
        state, replay = WITH_OPTIMISER * buffer.tell(), parts.agent.experience_bytes()
    hooks = [pkgutil.resolve_name(target) for target in targets_in(parts.agent.settings)]
    fast = [module.__name__] if (module := parts.acceleration.module) else []
    code = fingerprint([*fast, *(cls.__module__ for cls in classes + hooks)], used=parts.modules)
    return Checked(
        parts.complete(config),
        code,
        gpus,
        state + PICTURES_AND_RECORDS,
        2 * state + replay,
        parts.defaults(),
        [],
    )


def _in_one_process(env: Part) -> Part:
    """More would take seconds to start, and give the same episodes."""
    if not isinstance(env.settings, SimulatorSettings):
        return env
    return replace(env, settings=env.settings.model_copy(update={"processes": 1}))


def cores() -> int:
    """As limited by this process's affinity and its container's quota."""
    return joblib.cpu_count()
