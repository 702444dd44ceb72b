"""Trying this machine or cluster with small real runs, in a study that is deleted afterwards."""

import importlib.util
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from worldsweep.store.config import RunConfig
from worldsweep.store.errors import Unfinished, UserError, near
from worldsweep.store.folder import RunFolder, Status
from worldsweep.store.lease import leased
from worldsweep.sweep.cancel import cancel
from worldsweep.sweep.config.grid import grid_of
from worldsweep.sweep.config.requests import Request
from worldsweep.sweep.launch import Launch
from worldsweep.sweep.state.scheduler import Scheduler
from worldsweep.sweep.state.study_state import Finding, survey
from worldsweep.sweep.watching import Listener

QUICK = ["recipe=smoke", "eval.episodes=1", "eval.validation_episodes=1", "wandb.mode=disabled"]
TRAINING = ["agent=planet", "env.resolution=32", "steps=240", "agent.round_steps=4"]
RECORDED = 12  # updates, by which each graph has been made and checked


class Verdict(NamedTuple):
    subject: str
    ok: bool | None  # None if it was not tried
    text: str


class NotTried(Exception):
    pass


class Doctor:
    def __init__(self, settings: Sequence[str], config_dir: str | None, seconds: float) -> None:
        """`settings` say where to run. `seconds` is how long to wait for SLURM's queue."""
        self.settings, self.config_dir = [*settings], config_dir
        self.deadline = time.monotonic() + seconds
        self.name = f".doctor-{uuid.uuid4().hex[:8]}"
        self.config: RunConfig = self._request([]).config

    def examine(self) -> Iterator[Verdict]:
        """The study is kept only if a verdict points to a log in it."""
        checks = {
            "files": self._files,
            "training": self._training,
            "rendering": self._rendering,
            "W&B": self._wandb,
        }
        study, kept = self.config.folder, False
        try:
            for subject, check in checks.items():
                try:
                    yield Verdict(subject, True, check())
                except NotTried as reason:
                    yield Verdict(subject, None, str(reason))
                except (UserError, OSError) as error:
                    kept |= self.name in str(error)
                    yield Verdict(subject, False, str(error))
        finally:
            if any(study.glob("*/seed*/status.json")):
                cancel([study])
            if not kept:
                shutil.rmtree(study, ignore_errors=True)

    def _files(self) -> str:
        """Each run compares its own machine's clock too."""
        root = near(self.config.folder.parent)
        path = (folder := self.config.folder / "files") / "trial"
        try:
            with leased(folder) as lease:
                assert lease
                lease.start_file(path, b"first").close()
                lease.write(path, b"second")
                skew = abs(time.time() - path.stat().st_mtime)
                lease.remove(path)
        except OSError as error:
            raise UserError(f"{error.strerror} in {root}. Choose another root=") from None
        if skew > self.config.cluster.lease_seconds / 4:
            raise UserError(
                f"this machine's clock is {skew:.0f} s from the file server's. Have the clocks set, "
                f"or use cluster.lease_seconds={5 * skew:.0f}"
            )
        return f"{root} takes writes and renames, and its clock is within {skew + 1:.0f} s"

    def _training(self) -> str:
        on_slurm = self.config.cluster.name == "slurm"
        folder = self._launch([*TRAINING, *["agent.updates=1000000", "eval.every=0"] * on_slurm])
        found = self._wait(folder, lambda status: status.update >= RECORDED)
        attempt = found.status.provenance[-1]
        text = f"PlaNet trains on {attempt['device']} ({attempt['processor']})"
        if attempt["device"] != "cpu" and self.config.fast:
            text += ", and its CUDA graphs agree with plain torch"
        if not on_slurm:
            return text
        assert found.job
        scheduler = Scheduler(found.cluster)
        scheduler.ask("scontrol", "requeue", found.job)
        saved = self._wait(
            folder, lambda status: status.state != "running" or len(status.provenance) > 1
        ).status
        self._wait(folder, lambda status: len(status.provenance) > 1 and status.update > saved.update)
        cancel([folder.study])
        if "Resumed at" not in folder.log.read_text():
            raise UserError(
                "a requeued job started again without a checkpoint. Ask your site for a longer KillWait"
            )
        return text + ". Its job saved, was requeued, and resumed"

    def _rendering(self) -> str:
        library = next((name for name in ("mujoco", "pygame") if importlib.util.find_spec(name)), None)
        if not library:
            raise NotTried("neither MuJoCo nor pygame is installed. Our own environments need neither")
        name = {"mujoco": "InvertedPendulum-v5", "pygame": "CartPole-v1"}[library]
        try:
            self._wait(
                self._launch(["agent=random", "env=gym", f"env.id={name}"]), lambda status: status.finished
            )
        except UserError as error:
            cure = "\nWithout a screen, export MUJOCO_GL=egl, or install OSMesa and export MUJOCO_GL=osmesa"
            raise UserError(f"{error}{cure * (library == 'mujoco')}") from None
        return f"Gymnasium draws {name}"

    def _wandb(self) -> str:
        if self.config.wandb.mode != "online":
            raise NotTried("add wandb.mode=online to try it")
        import wandb

        try:
            entity = wandb.Api(timeout=10).default_entity
        except Exception as error:  # whatever W&B raises
            raise UserError(
                f"{error}\nRun wandb login. Without a network, use worldsweep sync later"
            ) from None
        return f"it answers, and runs would go to {self.config.wandb.entity or entity}"

    def _request(self, settings: list[str]) -> Request:
        with grid_of([*self.settings, *settings, f"study={self.name}"], self.config_dir) as grid:
            return grid.requests(grid.lines())[0]

    def _launch(self, settings: list[str]) -> RunFolder:
        try:
            return Launch(Listener(), bears_failures=True).train([self._request([*QUICK, *settings])])[0]
        except Unfinished:
            raise KeyboardInterrupt from None

    def _wait(self, folder: RunFolder, reached: Callable[[Status], bool]) -> Finding:
        """Raises at a run's failure, and at any warning that it gives."""
        while not reached((found := survey([folder])[0][0]).status):
            log = near(found.log or folder.log)
            if not found.live:
                raise UserError(f"the run ended as {found.state}: {found.cause}\nIts log is {log}")
            if time.monotonic() > self.deadline:
                raise UserError(
                    f"its job is still {found.state} ({found.cause}). Try another partition, or --minutes"
                )
            time.sleep(1)
        if found.status.warnings:
            raise UserError("\n".join(found.status.warnings))
        return found
