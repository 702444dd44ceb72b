"""Build each config's parts, to find what cannot work before any run starts. This runs in a worker."""

import io

import joblib
import torch

from worldsweep.agents.base import Compute, Learner
from worldsweep.runner import hardware
from worldsweep.runner.config import RunConfig, SlurmConfig
from worldsweep.runner.fingerprint import fingerprint, is_own
from worldsweep.runner.parts import Parts
from worldsweep.sweep.plan import Checked

PICTURES_AND_RECORDS = 1 << 20  # bytes
WITH_OPTIMISER = 4  # times the size of a state before the first update


def check(config: RunConfig) -> Checked:
    if isinstance(config.cluster, SlurmConfig):  # the hardware is the job's, so its worker checks that
        gpus = int(str(config.cluster.gpus).rpartition(":")[2]) if config.needs_gpu else 0
    else:
        gpus = hardware.gpus_for(config)
        hardware.here(config)
    parts = Parts(config, Compute(torch.device("cpu"), config.fast))
    if config.fast and not gpus and config.cluster.name == "local":
        torch.set_num_threads(1)  # as in a run, or some kernels are passed over
        parts.agent.compile_kernels()
    classes = [*(part.cls for part in parts.parts.values()), *(type(trial.planner) for trial in parts.trials)]
    state = replay = 0
    if isinstance(parts.agent, Learner):
        torch.save(parts.agent.state_dict(), buffer := io.BytesIO())
        state, replay = WITH_OPTIMISER * buffer.tell(), parts.agent.experience_bytes()
    code = fingerprint([*(cls.__module__ for cls in classes), *filter(is_own, parts.modules)])
    return Checked(
        parts.complete(config), code, gpus, state + PICTURES_AND_RECORDS, 2 * state + replay, parts.defaults()
    )


def cores() -> int:
    """As limited by this process's affinity and its container's quota."""
    return joblib.cpu_count()
