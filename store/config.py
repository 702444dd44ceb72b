"""A run's config, typed."""

import math
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from worldsweep.store.errors import UserError, parse
from worldsweep.store.secrets import REFERENCE, is_secret

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Episodes = Annotated[int, Field(ge=1, le=1_000_000)]
Few = Annotated[int, Field(ge=1, le=1024)]

PARTS = ("agent", "env", "augment", "planner")


def _folder_name(name: str) -> str:
    if not name.strip(". ") or "/" in name or "\\" in name or not name.isprintable() or len(name) > 60:
        raise ValueError("should be the name of one folder, of at most 60 characters (root= says where)")
    return name


class EvalConfig(BaseModel, frozen=True):
    episodes: Episodes
    validation_episodes: Episodes
    every: int = Field(ge=0)
    seed: Seed
    planner: dict[str, Any]
    env: dict[str, Any]
    tasks: Annotated[list[str], Field(min_length=1)] | None = None
    controls: bool = True

    def scoring(self) -> dict[str, Any]:
        """What decides the test's scores."""
        return self.model_dump(exclude={"every", "validation_episodes"})


class ClusterConfig(BaseModel, frozen=True):
    name: Literal["local", "slurm"]
    threads: Few
    precision: Literal["auto", "float32", "bfloat16"]
    lease_seconds: float = Field(120, ge=1, le=86_400)


class LocalConfig(ClusterConfig, frozen=True):
    workers: Few | None


def _one_line(text: str | int) -> str | int:
    if not str(text).isprintable():
        raise ValueError("should be one line of text")
    return text


def _no_key(lines: Any) -> Any:
    text = str(lines)
    settings = re.findall(r"(\w+)=[\"']?([^\s\"'$`]+)", text)
    if (
        any(is_secret(*each) for each in settings)
        or REFERENCE.search(text)
        or re.search(r"wandb login +\w", text)
    ):
        raise ValueError(
            "a secret here would be stored in the job script and with every run. "
            "Export it before you submit, and the jobs inherit it"
        )
    return lines


Option = Annotated[str | int, AfterValidator(_one_line)]
OptionName = Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")]
OUR_OPTIONS = ("array", "job-name", "output", "error", "signal", "no-requeue", "nodes", "ntasks", "wait")


class SlurmConfig(ClusterConfig, frozen=True):
    partition: Option | None
    account: Option | None
    qos: Option | None
    constraint: Option | None
    minutes: int = Field(ge=1, le=10**6)
    gpus: Annotated[int, Field(ge=0, le=64)] | Annotated[str, Field(pattern=r"^[\w.-]+:[1-9]\d*$")]
    cpus: Few | None
    memory: Option | None
    setup: Annotated[list[str], AfterValidator(_no_key)]
    sbatch: Annotated[dict[OptionName, bool | Option], AfterValidator(_no_key)]
    runs_per_job: Few
    max_jobs: Annotated[int, Field(ge=1)] | None
    max_requeues: int = Field(ge=0)
    wait: bool

    @field_validator("sbatch")
    @classmethod
    def _not_ours(cls, options: dict[str, Any]) -> dict[str, Any]:
        for name in (name.replace("_", "-") for name in options):
            if name in (*OUR_OPTIONS, "time"):
                raise ValueError(
                    "use cluster.minutes" if name == "time" else f"worldsweep sets --{name} itself"
                )
        if "," in str(options.get("clusters")) or options.get("clusters") == "all":
            raise ValueError("clusters must name one cluster, since two may give their jobs the same ids")
        return options


class WandbConfig(BaseModel, frozen=True):
    mode: Literal["disabled", "online", "offline"]
    project: str = Field("worldsweep", pattern=r"^[^/\\#?%:]+$", max_length=128)
    entity: str | None = None
    tags: list[Annotated[str, Field(min_length=1, max_length=64)]] = []


def _low_and_high(scores: list[float]) -> list[float]:
    if len(scores) != 2 or not -math.inf < scores[0] < scores[1] < math.inf:
        raise ValueError(f"should be [low, high], two finite scores with the lower first, and is {scores}")
    return scores


Reference = Annotated[list[float], AfterValidator(_low_and_high)]


class SuiteConfig(BaseModel, frozen=True):
    """A run's place in a benchmark suite."""

    name: str
    task: str = Field(min_length=1)  # its name in reports
    reference: Reference | None  # the scores that are normalised to 0 and to 1


class RunConfig(BaseModel, frozen=True):
    """Each of the four parts holds its `name`, its class as `_target_`, and that class's settings."""

    seed: Seed
    steps: int = Field(ge=0, le=10**10)
    study: Annotated[str, AfterValidator(_folder_name)]
    root: str = Field(min_length=1)
    device: Literal["auto", "cpu", "cuda"]
    fast: bool
    code: Literal["same", "accept", "redo"]
    recipe: str
    init: str | None = Field(None, min_length=1)
    suite: SuiteConfig | None = None
    log_every: int = Field(ge=1)
    checkpoint_every: Annotated[float, Field(ge=0)] | None
    eval: EvalConfig
    cluster: SerializeAsAny[ClusterConfig]
    wandb: WandbConfig
    agent: dict[str, Any]
    env: dict[str, Any]
    augment: dict[str, Any]
    planner: dict[str, Any]

    @field_validator("cluster", mode="before")
    @classmethod
    def _of_its_kind(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return parse(SlurmConfig if values.get("name") == "slurm" else LocalConfig, values, "cluster")

    @model_validator(mode="after")
    def _gpu_asked_for(self) -> Self:
        if isinstance(self.cluster, SlurmConfig) and self.device == "cuda" and not self.cluster.gpus:
            raise UserError("device=cuda needs a job with a GPU, but cluster.gpus=0")
        return self

    @property
    def folder(self) -> Path:
        """The study's."""
        return Path(self.root).expanduser().resolve() / self.study

    @property
    def source(self) -> Path | None:
        """The run whose weights it starts from. `init` is a run or a condition, as seen from `root`."""
        if not self.init:
            return None
        path = Path(os.path.normpath(self.folder.parent / self.init))
        return path if (path / "status.json").exists() else path / f"seed{self.seed}"

    @property
    def needs_gpu(self) -> bool:
        """A job that asked for a GPU never falls back to the CPU."""
        asked = isinstance(self.cluster, SlurmConfig) and bool(self.cluster.gpus)
        return self.device == "cuda" or (self.device == "auto" and asked)
