"""One W&B run for one run's folder.

A row's number in metrics.jsonl is its W&B step, and the server says which step it needs next. Rows since the
last checkpoint may be computed again, so they go only into the summary. Thus each row arrives once.
"""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb

from worldsweep.store.config import WandbConfig
from worldsweep.store.folder import EVALUATIONS, RunFolder, Status
from worldsweep.store.lease import leased
from worldsweep.store.secrets import masked

MAX_GROUP = 128  # characters
PATIENCE = 30  # seconds for the server to accept a run
SCORE = re.compile(r"^(validation|test)/train/")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def id_of(folder: RunFolder, status: Status) -> str:
    """The first release stored none."""
    return status.id or digest(folder.name, status.provenance[0]["started"], status.provenance[0]["host"])


def task_of(config: Mapping[str, Any]) -> str:
    return str((config.get("suite") or {}).get("task", "train"))


def under_task(row: Mapping[str, Any], task: str) -> dict[str, Any]:
    """A suite's scores go under their task's name and not `train`, so that each task has its own charts."""
    return {SCORE.sub(lambda split: f"{split[1]}/{task}/", key): value for key, value in row.items()}


def is_refusal(error: Exception) -> bool:
    """Of one run for good, as when it was deleted there. A server that is down or logged out refuses all."""
    return isinstance(error, wandb.Error) and bool(re.search(r"HTTP (400|409|410)\b|deleted", str(error)))


@contextmanager
def opened(settings: WandbConfig, keep_in: Path | None = None, **options: Any) -> Iterator[wandb.Run]:
    """W&B's own files can hold the API key, so they stay out of the study. Offline, the record is kept."""
    plain = wandb.Settings(
        console="off",
        init_timeout=PATIENCE,
        disable_git=True,
        save_code=False,
        x_disable_meta=True,  # these would describe the uploader, not the run
        x_disable_stats=True,
        x_save_requirements=False,
    )
    wandb.setup(wandb.Settings(silent=True, show_warnings=False))
    with tempfile.TemporaryDirectory(prefix="worldsweep-", ignore_cleanup_errors=True) as scratch:
        run = wandb.init(
            entity=settings.entity,
            project=settings.project,
            tags=settings.tags,
            mode=settings.mode,
            resume="allow" if settings.mode == "online" else None,
            reinit="create_new",
            allow_val_change=True,
            dir=scratch,
            settings=plain,
            **options,
        )
        record = Path(run.dir).parent
        try:
            yield run
        finally:
            run.finish(int(run.summary.get("state") == "failed"))
        if keep_in:
            shutil.copytree(record, keep_in / record.name, ignore=shutil.ignore_patterns("logs", "tmp"))


class Copy:
    def __init__(self, folder: RunFolder, run: wandb.Run) -> None:
        self.folder, self.run, self.sent = folder, run, 0
        self.task = task_of(folder.read_config())
        run.define_metric("*", step_metric="step")

    def catch_up(self) -> None:
        status = self.folder.read_status()  # first, so that the file has at least the rows that it counts
        if id_of(self.folder, status) != self.run.id:
            return  # it has been started afresh, as another run
        lines = self.folder.metric_lines()
        final = len(lines) if status.finished else min(status.saved_rows, len(lines))
        while self.sent < final:
            pictures = self._pictures() if status.finished and self.sent == final - 1 else {}
            row = under_task(json.loads(lines[self.sent]), self.task)
            self.run.log(row | pictures, step=self.sent, commit=True)
            # The client tells the server's step only after a first row, which it drops if the server has it.
            self.sent = self.sent + 1 if self.sent else max(self.run.step, 1)
        latest = {
            key: value for line in lines[max(0, final - 1) :] for key, value in json.loads(line).items()
        }
        self.run.summary.update(
            under_task(latest, self.task)
            | self._evaluations()
            | status.model_dump(include={"state", "progress", "error"})
        )

    def _pictures(self) -> dict[str, Any]:
        path = self.folder.path
        videos = {
            f"pictures/{file.stem}": wandb.Video(str(file), format="gif") for file in path.glob("*.gif")
        }
        return videos | {f"pictures/{file.stem}": wandb.Image(str(file)) for file in path.glob("*.png")}

    def _evaluations(self) -> dict[str, float]:
        return {
            f"{EVALUATIONS}/{each.path.name}/{key}": value
            for each in self.folder.evaluations()
            if each.read_status().state == "done"
            for key, value in each.test_metrics().items()
        }


@contextmanager
def tracking(folder: RunFolder, settings: WandbConfig) -> Iterator[Copy | None]:
    """None if another process is tracking this run, or if it is offline and has its record already."""
    status, config, home = folder.read_status(), masked(folder.read_config()), folder.path / "wandb"
    study, condition, name = folder.study.name, folder.path.parent.name, id_of(folder, status)
    group = f"{study}/{condition}"
    group = group if len(group) <= MAX_GROUP else f"{group[: MAX_GROUP - 17]}-{digest(group)}"
    offline = settings.mode == "offline"
    with leased(home) as lease:
        if not lease or (offline and any(home.glob(f"offline-run-*-{name}"))):
            yield None
            return
        config["cluster"].pop("setup", None)  # shell lines may hold secrets
        config |= {"study": study, "condition": condition}
        keep_in = lease.staging_dir if offline else None
        with opened(
            settings, keep_in, id=name, name=folder.name, group=group, job_type="train", config=config
        ) as run:
            yield Copy(folder, run)
        for record in lease.staging_dir.glob("offline-run-*"):
            record.rename(home / record.name)
