"""What a launcher hands to a worker. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Any

from worldsweep.store.config import RunConfig
from worldsweep.store.fingerprint import Fingerprint
from worldsweep.store.folder import RunFolder

GRACE = 30.0  # seconds that a run has to save in once it is told to stop, unless its lease is shorter
BUSY, CROWDED = 75, 76  # a worker's exit codes when another process has its run, and when its GPU is full
CHECKPOINT_SECONDS = 30.0


@dataclass(frozen=True)
class Job:
    """A run; or, if its folder is an evaluation's, new scores for the run that holds that folder."""

    config: RunConfig
    folder: RunFolder
    code: Fingerprint
    gpus: int  # how many it may choose among; none means the CPU
    provenance: dict[str, Any]
    crowd: int = 1  # the runs that may be writing to the same file system at once

    @property
    def status_seconds(self) -> float:
        """Between two writes of its status. In a crowd they are rarer, to spare the metadata server."""
        return min(max(1, self.crowd / 15), max(1, self.config.cluster.lease_seconds / 2))

    @property
    def checkpoint_seconds(self) -> float:
        given = self.config.checkpoint_every
        return max(CHECKPOINT_SECONDS, 0.3 * self.crowd) if given is None else given
