"""What a launcher hands to a worker. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Any

from worldsweep.store.config import RunConfig
from worldsweep.store.fingerprint import Fingerprint
from worldsweep.store.folder import RunFolder

GRACE = 30.0  # seconds that a run has to save in once it is told to stop, unless its lease is shorter
BUSY = 75  # a worker's exit code when another process has its run


@dataclass(frozen=True)
class Job:
    """A run; or, if its folder is an evaluation's, new scores for the run that holds that folder."""

    config: RunConfig
    folder: RunFolder
    code: Fingerprint
    gpus: int  # how many it may choose among; none means the CPU
    provenance: dict[str, Any]
