"""Which device and precision a run gets."""

import torch

from worldsweep.agents.base import Compute
from worldsweep.runner.parts import Part
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError


def gpus_for(config: RunConfig) -> int:
    """How many GPUs the run may choose among. None means the CPU."""
    count = 0 if config.device == "cpu" or not torch.cuda.is_available() else torch.cuda.device_count()
    if config.needs_gpu and not count:
        cause = "torch sees no GPU" if torch.backends.cuda.is_built() else "this torch is built without CUDA"
        if config.cluster.name == "slurm":
            raise UserError(f"this job asked for a GPU, but {cause}. For jobs without one, use device=cpu")
        raise UserError(f"device=cuda: {cause}. Valid choices here: auto, cpu")
    return count


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is about a hundred times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The second test heeds ONEDNN_MAX_CPU_ISA, but alone it would accept emulation.
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def choose(
    config: RunConfig, gpu: int | None, started_with: str | None = None, threads: int | None = None
) -> Compute:
    """A run that `started_with` a precision keeps it, if this hardware can."""
    device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
    agent = Part.load("agent", config.agent)
    possible = config.fast and agent.cls.mixed_precision and has_bfloat16(device)
    if config.cluster.precision == "bfloat16" and not possible:
        cause = f"this {device.type} has no bfloat16 hardware" if config.fast else "fast=false is float32"
        cause = cause if agent.cls.mixed_precision else f"{agent.label} works in float32"
        raise UserError(f"cluster.precision=bfloat16: {cause}. Valid choices here: auto, float32")
    wanted = started_with or config.cluster.precision
    bfloat16 = possible and (
        agent.cls.gains_from_bfloat16(agent.settings, device) if wanted == "auto" else wanted == "bfloat16"
    )
    return Compute(device, config.fast, bfloat16, threads or config.cluster.threads)


def here(config: RunConfig) -> Compute:
    """On this machine's first GPU, if the run may have one."""
    return choose(config, 0 if gpus_for(config) else None)


def apply(config: RunConfig, compute: Compute) -> None:
    """Set this process up for `compute`."""
    torch.set_num_threads(Part.load("agent", config.agent).acceleration(compute).torch_threads)
    # Adam's moments for dead units decay into denormals, which a CPU handles very slowly.
    torch.set_flush_denormal(compute.fast)
    if compute.device.type == "cuda":
        torch.cuda.set_device(compute.device)
        torch.backends.cudnn.allow_tf32 = compute.bfloat16
