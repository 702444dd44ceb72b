"""What an experiment adds to a sweep: runs taken from other studies, evaluations, and the report's design."""

import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from worldsweep.runner.config import UserError, parse, unknown
from worldsweep.runner.folder import EVALUATIONS, RunFolder, Status
from worldsweep.runner.job import Job
from worldsweep.runner.lease import ATTEMPTS, Lease
from worldsweep.store.secrets import masked
from worldsweep.store.settings import NOT_CONDITION, differing
from worldsweep.sweep.conditions import condition_name
from worldsweep.sweep.evaluations import changes_of
from worldsweep.sweep.requests import Request, group_of
from worldsweep.sweep.study import StoredRun


class Experiment:
    """A plain sweep is one that declares nothing. The analysis, slow to import, is then left alone."""

    def __init__(
        self,
        names: Sequence[str] = (),
        members: Sequence[tuple[str, list[str]]] = (),
        evaluations: Mapping[str, Request] | None = None,
        sources: Sequence[str] = (),
        design: Mapping[str, Any] | None = None,
    ) -> None:
        """`members` has each request's name, and the overrides that may tell it from others of that name."""
        self.names, self.members, self.sources = list(names), members, list(sources)
        self.evaluations, self.design = dict(evaluations or {}), None
        self.folders = {
            condition_name([], masked(changes_of(each))): name for name, each in self.evaluations.items()
        }
        if names or design or evaluations:
            from worldsweep.analysis.experiments import Design

            self.design = parse(Design, design or {}, "hydra.launcher.report")
            sides = [side.partition("/")[0] for each in self.design.primary for side in (each.a, each.b)]
            for name in filter(None, [self.design.baseline, *sides]):
                if name not in names:
                    raise UserError("hydra.launcher.report: " + unknown("condition", name, self.names))

    def record(self, study: Path, lock: Lease, placed: Sequence[RunFolder]) -> None:
        """`placed` has each request's folder. The names that earlier launches gave are kept."""
        if not self.design:
            return
        from worldsweep.analysis.experiments import FILE, Member, Record
        from worldsweep.analysis.results import ReportError

        try:
            before = Record.read(study) or Record()
        except ReportError as error:
            raise UserError(str(error)) from None
        members, order = dict(before.conditions), {name: number for number, name in enumerate(self.names)}
        for folder, (name, overrides) in zip(placed, self.members, strict=True):
            telling = [each for each in overrides if group_of(each) not in {*NOT_CONDITION, "experiment"}]
            if name and folder.study == study:
                members[folder.path.parent.name] = Member(
                    name, " ".join(each.lstrip("+") for each in telling)
                )
        record = Record(
            design=self.design,
            conditions=dict(sorted(members.items(), key=lambda item: order.get(item[1].name, len(order)))),
            evaluations=before.evaluations | self.folders,
        )
        lock.write(study / FILE, record.model_dump_json(indent=2).encode() + b"\n")


def reuse(job: Job, studies: list[str], lock: Lease) -> bool:
    """Copies the job's run from the first of its study's neighbours to have finished the very same."""
    folder, config = job.folder, job.config
    for source in (RunFolder(folder.study.with_name(study) / folder.name) for study in studies):
        if folder.path.exists() or not (status := source.read_status()).finished:
            continue
        stored = source.read_config()
        run = StoredRun(source, stored, Status() if config.code == "accept" else status)
        if run.changes(config, job.code) or differing(masked(stored["eval"]), masked(config.eval.scoring())):
            continue
        draft = RunFolder(lock.desk / "reused")
        shutil.copytree(
            source.path, draft.path, ignore=shutil.ignore_patterns(ATTEMPTS, EVALUATIONS, "wandb*")
        )
        draft.write_config(
            lock, config.model_copy(update={"eval": config.eval.model_copy(update=stored["eval"])})
        )
        draft.write_status(
            lock, status.model_copy(update={"id": uuid.uuid4().hex[:16]})
        )  # its own run in W&B
        folder.path.parent.mkdir(exist_ok=True)
        draft.path.rename(folder.path)
        return True
    return False
