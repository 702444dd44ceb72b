"""The one loop that serves every agent: train, validate now and then, and test once."""

import logging
import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

import torch

from worldsweep.agents.base import Compute, Learner
from worldsweep.envs.base import Diverged, Environment
from worldsweep.runner import randomness
from worldsweep.runner.checkpoint import Checkpoint, position_of, read_state, round_trip
from worldsweep.runner.evaluation import Video, play
from worldsweep.runner.parts import Parts
from worldsweep.runner.pretraining import load_source
from worldsweep.runner.randomness import Stream
from worldsweep.runner.secrecy import secrets_of
from worldsweep.runner.training import Training, UpdateMetrics
from worldsweep.store.config import RunConfig
from worldsweep.store.folder import RunFolder
from worldsweep.store.lease import Lease
from worldsweep.store.migrations import migrated_pieces
from worldsweep.store.records import Records

log = logging.getLogger(__name__)

TEST_SHARE = 0.1  # of a learner's run, for the progress bar


class Interrupted(Exception):
    """The run was asked to stop."""


class Run:
    """Made from a folder with a checkpoint, it goes on. In an evaluation's folder it only tests."""

    def __init__(self, config: RunConfig, compute: Compute, lease: Lease, checkpoint_seconds: float) -> None:
        self.config, self.device, self.lease = config, compute.device, lease
        self.checkpoint_seconds = checkpoint_seconds
        randomness.seed_all(Stream.TRAINING, config.seed)
        self.parts = Parts(config, compute)
        agent, self.trained = self.parts.agent, RunFolder(lease.folder).trained
        self.checkpoint = Checkpoint(lease, secrets_of(config))
        saved, pieces = self.checkpoint.load() or (None, ())
        self.training: Training | None = None
        self.earlier = {"step": 0, "update": 0}  # of the run that it evaluates, or starts from
        self.first_random = torch.get_rng_state()  # from which fixed data can be made again
        if isinstance(agent, Learner) and self.trained:
            trained = read_state(self.trained.checkpoint)
            agent.load_state_dict(trained["training"]["agent"])
            self.earlier = position_of(trained)
        elif isinstance(agent, Learner):
            env = self.parts.training_env(agent.environments, config.seed)
            if config.init and not saved:
                self._start_from(load_source(agent, config), agent, env)
            self.training = Training(agent, env, config.steps)
        self.validation_due = False
        self.unchecked: deque[UpdateMetrics] = (
            deque()
        )  # of the latest updates, which a GPU may not have made yet
        self.score: float | None = None
        self.saved_at = self.origin = time.monotonic()

        self.records = Records(lease, saved and saved["records"])
        self.saved_rows = self.records.rows
        if saved and self.training:
            for piece in migrated_pieces(pieces, config.model_dump()) if saved.get("old_pieces") else pieces:
                self.training.agent.load_piece(piece)
            self.training.load_state_dict(saved["training"])
            randomness.set_state(saved["random"], self.device)
            self.validation_due, self.earlier = saved["validation_due"], saved["earlier"]
            self.first_random = saved["first_random"]
            self.origin -= saved["seconds"]
            log.info("Resumed at step %(step)d, update %(update)d", self.position)

    def _start_from(self, source: dict[str, Any], agent: Learner, env: Environment) -> None:
        self.earlier = position_of(source)
        if not agent.fixed_data:  # it goes on to episodes that it has not seen
            env.episodes_started = source["training"]["env"].get("episodes_started", 0)
            randomness.seed_all(Stream.TRAINING, self.config.seed, self.earlier["step"])
        elif source["seed"] == self.config.seed and source["first_random"] is not None:
            self.first_random = source["first_random"]
            torch.set_rng_state(self.first_random)

    @property
    def position(self) -> dict[str, int]:
        return {key: earlier + getattr(self.training, key, 0) for key, earlier in self.earlier.items()}

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.origin, 3)

    def execute(self, pause: Callable[[float], None]) -> None:
        """`pause` hears the share done at every point where it may raise Interrupted."""
        try:
            self._execute(pause)
        except Diverged as error:
            raise Diverged("{} at step {step}, update {update}".format(error, **self.position)) from None

    def _execute(self, pause: Callable[[float], None]) -> None:
        before_test = 1 - TEST_SHARE if self.training else 0
        if self.training:
            self._train(self.training, lambda share: pause(share * before_test))
        # From here on nothing is saved: a run stopped now plays these episodes again from the start.
        if not self.trained:
            self._evaluate(Stream.VALIDATION, lambda _: pause(before_test))
        video = Video()
        self._evaluate(Stream.TEST, lambda share: pause(before_test + share * (1 - before_test)), video)
        self._render(video)
        self.records.flush()

    def _train(self, training: Training, pause: Callable[[float], None]) -> None:
        config = self.config

        def safe_point(_: float = 0) -> None:
            pause(training.update / max(training.updates, 1))

        try:
            while not training.finished:
                if self.validation_due:
                    self._evaluate(Stream.VALIDATION, safe_point)
                    self.validation_due = False
                if (metrics := training.advance()) is not None:
                    update, every = training.update, config.eval.every
                    self.unchecked.append(metrics)
                    if update % config.log_every == 0 or update == training.updates:
                        self._check_updates(wait=True)
                        self._record({**metrics, **training.exploration()})
                    self._check_updates(wait=False)
                    self.validation_due = every > 0 and update % every == 0 and update < training.updates
                    if update == 1:
                        round_trip(training.state_dict())  # so that what cannot be stored shows at once
                if time.monotonic() - self.saved_at >= self.checkpoint_seconds:
                    self._save(training)
                safe_point()
        except Interrupted:
            self._save(training)
            raise
        except Exception:  # which may only follow from numbers that are no longer finite
            self._check_updates(wait=False)
            raise
        self._save(training)

    def _evaluate(self, split: Stream, pause: Callable[[float], None], video: Video | None = None) -> None:
        self._check_updates(wait=True)
        settings, name = self.config.eval, split.name.lower()
        count = settings.episodes if split is Stream.TEST else settings.validation_episodes
        trials = [trial for trial in self.parts.trials if trial.main or split is Stream.TEST]
        rows, means = [], dict[str, float]()
        for number, trial in enumerate(trials):

            def heard(share: float, done: int = number) -> None:
                pause((done + share) / len(trials))

            with randomness.set_aside(self.device, split, settings.seed, self.config.seed):
                episodes, shares = play(
                    trial, (split, settings.seed), count, heard, None if number else video
                )
            scores = {
                column: statistics.mean(episode[column] for episode in episodes)
                for column in ("return", "success")
                if episodes[0][column] is not None
            }
            if not number:
                score = scores.get("success", scores["return"])
            means |= {f"{name}/{trial.name}/{key}": value for key, value in (scores | shares).items()}
            rows += [self.position | {"split": name, "task": trial.name} | row for row in episodes]
        # Nothing is written until all is played, so that a stop in between leaves no part of it.
        self._check(means)
        self.records.add_episodes(rows)
        self._record(means)
        self.score = score

    def _check_updates(self, wait: bool) -> None:
        while self.unchecked and (wait or self.unchecked[0].ready):
            self._check(self.unchecked.popleft())

    def _check(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if not math.isfinite(value):
                self.unchecked.clear()
                raise Diverged(f"{name} became {value}")

    def _record(self, metrics: dict[str, float]) -> None:
        self.records.add_metrics({**self.position, **metrics, "time/seconds": self.seconds})
        log.info(" ".join(f"{name}={value:.7g}" for name, value in {**self.position, **metrics}.items()))

    def _save(self, training: Training) -> None:
        self._check_updates(wait=True)
        state = {
            "training": training.state_dict(),
            "random": randomness.get_state(self.device),
            "records": self.records.flush(),
            "earlier": self.earlier,
            "first_random": self.first_random,
            "validation_due": self.validation_due,
            "seconds": self.seconds,
        }
        self.checkpoint.save(
            state, {} if training.finished else training.agent.experience(), training.finished
        )
        self.saved_at, self.saved_rows = time.monotonic(), self.records.rows

    def _render(self, video: Video) -> None:
        agent = self.parts.agent
        if video.pictures:
            (first, *rest), milliseconds = video.pictures, 1000 * video.seconds_per_step * agent.action_repeat
            first.save(
                buffer := BytesIO(), "gif", save_all=True, append_images=rest, duration=milliseconds, loop=0
            )
            self.lease.write(self.lease.folder / "episode.gif", buffer.getbuffer())
        for name, picture in agent.pictures(video.episode()).items():
            picture.save(buffer := BytesIO(), "png")
            self.lease.write(self.lease.folder / f"{name}.png", buffer.getbuffer())
