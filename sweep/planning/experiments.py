"""What an experiment adds to a sweep: runs taken from other studies, evaluations, and the report's design."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from worldsweep.runner.job import Job
from worldsweep.store.conditions import NOT_CONDITION, condition_name, differing
from worldsweep.store.errors import UserError, parse, unknown
from worldsweep.store.folder import EVALUATIONS, RunFolder, Status, StoredRun
from worldsweep.store.lease import ATTEMPTS, Lease
from worldsweep.store.secrets import masked
from worldsweep.sweep.config.grid import Experiment
from worldsweep.sweep.config.requests import group_of
from worldsweep.sweep.planning.evaluations import changes_of


class ExperimentRecord:
    """Leaves an experiment's names and design in the study. Without any, the analysis is not imported."""

    def __init__(self, experiment: Experiment) -> None:
        names, self.members, evaluations, _, design = experiment
        self.names, self.design = [*names], None
        self.folders = {
            condition_name([], masked(changes_of(each))): name for name, each in evaluations.items()
        }
        if names or design or evaluations:
            from worldsweep.analysis.readers.experiments import Design

            self.design = parse(Design, design, "hydra.launcher.report")
            sides = [side.partition("/")[0] for each in self.design.primary for side in (each.a, each.b)]
            for name in filter(None, [self.design.baseline, *sides]):
                if name not in names:
                    raise UserError("hydra.launcher.report: " + unknown("condition", name, self.names))

    def write(self, study: Path, lock: Lease, placed: Sequence[RunFolder]) -> None:
        """`placed` has each request's folder. The names that earlier launches gave are kept."""
        if not self.design:
            return
        from worldsweep.analysis.readers.experiments import FILE, Member, Record

        before = Record.read(study) or Record()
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


def reuse(job: Job, studies: Sequence[str], lock: Lease) -> bool:
    """Copies the job's run from the first of its study's neighbours to have finished the very same."""
    folder, config = job.folder, job.config
    for source in (RunFolder(folder.study.with_name(study) / folder.name) for study in studies):
        if folder.path.exists() or not (status := source.read_status()).finished:
            continue
        stored = source.read_config()
        run = StoredRun(source, stored, Status() if config.code == "accept" else status)
        if run.changes(config, job.code) or differing(masked(stored["eval"]), masked(config.eval.scoring())):
            continue
        draft = RunFolder(lock.staging_dir / "reused")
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
