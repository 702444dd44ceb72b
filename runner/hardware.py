"""Which device and precision a run gets."""

import torch

from worldsweep.agents.base import Compute
from worldsweep.runner.parts import Part
from worldsweep.store.conditions import flatten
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


def try_gpu(device: torch.device) -> None:
    """torch counts the cards that the driver lists, whether or not it can use them."""
    try:
        matrix = torch.ones(8, 8, device=device)
        (matrix @ matrix).sum().item()
    except RuntimeError as error:
        if is_crowded(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        cure = (
            "This torch has no kernels for that card, so install one that is built for an older CUDA"
            if "kernel image" in cause or "ARCH_MISMATCH" in cause
            else f"This torch needs a driver for CUDA {torch.version.cuda}; nvidia-smi shows yours. "
            "Update the driver, or install a torch that is built for it"
        )
        raise UserError(
            f"torch {torch.__version__} cannot use GPU {device.index}: {cause}\n"
            f"{cure} (https://pytorch.org/get-started). To do without the GPU, use device=cpu"
        ) from None


def is_crowded(error: BaseException) -> bool:
    """Whether the GPU has no memory left, or admits no further process."""
    causes = ("CUDA out of memory", "CUDA error: out of memory", "ALLOC_FAILED", "busy or unavailable")
    return isinstance(error, RuntimeError) and any(cause in str(error) for cause in causes)


def memory_advice(config: RunConfig, error: BaseException) -> str:
    sizes = ("batch_size", "chunk_length", "capacity", "candidates", "resolution", "episodes")
    settings = flatten(config.model_dump(include={"agent", "planner", "env", "eval"}))
    named = [f"{key} ({value})" for key, value in settings if key.rpartition(".")[2] in sizes and value]
    return (
        f"the GPU is full ({str(error).split('.')[0].strip()}). Free it, or lower one of {', '.join(named)}"
    )


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is about a hundred times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # The second test heeds ONEDNN_MAX_CPU_ISA, but alone it would accept emulation.
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def choose(
    config: RunConfig, gpu: int | None, started_with: str | None = None, threads: int | None = None
) -> Compute:
    """A run that `started_with` a precision keeps it, if this hardware can."""
    device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
    if gpu is not None:
        try_gpu(device)
    agent = Part.load("agent", config.agent)
    possible = config.fast and agent.cls.mixed_precision and has_bfloat16(device)
    if config.cluster.precision == "bfloat16" and not possible:
        cause = f"this {device.type} has no bfloat16 hardware" if config.fast else "fast=false is float32"
        cause = cause if agent.cls.mixed_precision else f"{agent.label} works in float32"
        raise UserError(f"cluster.precision=bfloat16: {cause}. Valid choices here: auto, float32")
    wanted = started_with or config.cluster.precision
    if wanted == "auto":  # no agent has been scored in bfloat16 on a GPU
        wanted = (
            "bfloat16" if gpu is None and agent.cls.gains_from_bfloat16(agent.settings, device) else "float32"
        )
    bfloat16 = possible and wanted == "bfloat16"
    return Compute(device, config.fast, bfloat16, threads or config.cluster.threads)


def choices(config: RunConfig) -> list[Compute]:
    """On each of this machine's GPUs that the run may have, or else on its CPU."""
    return [choose(config, gpu) for gpu in range(gpus_for(config))] or [choose(config, None)]


def apply(config: RunConfig, compute: Compute) -> None:
    """Set this process up for `compute`."""
    torch.set_num_threads(Part.load("agent", config.agent).acceleration(compute).torch_threads)
    # Adam's moments for dead units decay into denormals, which a CPU handles very slowly.
    torch.set_flush_denormal(compute.fast)
    if compute.device.type == "cuda":
        torch.cuda.set_device(compute.device)
        torch.backends.cudnn.allow_tf32 = compute.bfloat16
