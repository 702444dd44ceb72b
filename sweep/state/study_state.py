"""What state runs are really in. A process that was killed has left "running" in its file."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from worldsweep.store.errors import UserError
from worldsweep.store.folder import RunFolder, State, Status, is_run
from worldsweep.store.lease import holder, local_process
from worldsweep.sweep.state import scheduler
from worldsweep.sweep.state.claims import Sweep, job_names, sweeps_of

LOG_TAIL = 4096  # bytes
STOPPED = ("CANCELLED", "PREEMPTED", "TIMEOUT")


@dataclass
class Finding:
    folder: RunFolder
    status: Status
    state: State
    cause: str | None = None
    job: str | None = None
    log: Path | None = None
    cluster: str | None = None  # of its job
    stalled: bool = False  # running, but not getting anywhere

    @property
    def shown(self) -> str:
        return "stalled" if self.stalled else self.state

    @property
    def live(self) -> bool:
        return self.state in ("queued", "running")


def find_runs(paths: Iterable[Path]) -> list[RunFolder]:
    """In runs, conditions, studies or roots. Evaluations follow their runs."""
    found: dict[RunFolder, None] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        top = path.resolve()
        patterns = ("", "seed*/", "*/seed*/", "*/*/seed*/")
        files = next(filter(None, (list(top.glob(f"{depth}status.json")) for depth in patterns)), [])
        runs = [file.parent for file in files if is_run(file.parent)]
        if not runs:
            raise UserError(f"{path} holds no runs")
        for run in sorted(runs, key=lambda run: (run.parent, len(run.name), run.name)):
            found |= dict.fromkeys([RunFolder(run), *RunFolder(run).evaluations()])
    return list(found)


def survey(folders: list[RunFolder]) -> tuple[list[Finding], list[str]]:
    """A finding for each folder, and whatever SLURM said instead of answering."""
    studies = {study: StudyState(study) for study in {folder.study for folder in folders}}
    findings = [studies[folder.study].find(folder) for folder in folders]
    stopped = [each for each in findings if each.job and each.state == "interrupted"]
    for cluster in {each.cluster for each in stopped}:
        _explain([each for each in stopped if each.cluster == cluster], scheduler.Scheduler(cluster))
    return findings, sorted({each.doubt for each in studies.values() if each.doubt})


class StudyState:
    """SLURM is asked before the runs' files are read, so that a run that has just finished is not lost."""

    def __init__(self, study: Path) -> None:
        self.sweeps = sweeps_of(study)
        self.local = {sweep for sweep in self.sweeps if sweep.local_owner()}
        self.claims: dict[str, list[tuple[Sweep, str | None]]] = {}
        for sweep in self.sweeps:
            for name, job in sweep.claims.jobs.items():
                self.claims.setdefault(name, []).insert(0, (sweep, job))
        self.queue: dict[str, scheduler.Entry] = {}
        self.doubt: str | None = None
        try:
            for each, names in job_names(self.sweeps).items():
                self.queue |= each.queue(names)
        except scheduler.NoAnswer as error:
            self.doubt = str(error)
        started = {job for job, entry in self.queue.items() if entry.state != "PENDING"}
        self.running = None if self.doubt else started

    def _has_future(self, sweep: Sweep, job: str | None) -> bool:
        return sweep in self.local if job is None else job in self.queue and self.queue[job].has_future

    def find(self, folder: RunFolder) -> Finding:
        owner, status = holder(folder.path, self.running), folder.read_status()
        if status.state == "running" and not owner:  # it may have started in between
            owner = holder(folder.path, self.running)
        claims = self.claims.get(folder.name, [])
        future = [claim for claim in claims if self._has_future(*claim)]
        if status.state != "queued" and status.provenance:  # no launch has claimed it since its last attempt
            claims = [claim for claim in claims if claim[1] == status.provenance[-1].get("job")]
        sweep, job = next(iter(future or claims), (None, None))
        finding = Finding(
            folder,
            status,
            status.state,
            status.error,
            job,
            folder.log,
            sweep.claims.cluster if sweep else None,
        )
        if status.finished or status.state == "failed":
            return finding
        # A call into C that hangs can stop the heartbeat too.
        if status.state == "running" and (owner or (future and local_process(folder.path))):
            finding.job, silence = owner.job if owner else None, folder.seconds_since_status()
            if not owner or silence > owner.seconds:
                finding.stalled = True
                finding.cause = f"it has made no progress for {timedelta(seconds=round(silence))}"
        elif future or owner:
            waiting = job in self.queue and self.queue[job].state == "PENDING"
            finding.state, finding.cause = "queued", self.queue[job].reason if job and waiting else None
        elif job and self.doubt:
            finding.state, finding.cause = "queued", "the state of its job is unknown"
        else:
            finding.state = "interrupted"
            finding.cause = {"queued": "it never started", "running": "its process died"}.get(status.state)
            finding.log = sweep.log(job) if sweep and job else folder.log
        return finding


def _explain(findings: list[Finding], slurm: scheduler.Scheduler) -> None:
    """Why their jobs ended before they did."""
    endings = slurm.endings([each.job for each in findings if each.job])
    for each in findings:
        assert each.job
        ending, words = endings.get(each.job), _last_words(each.log)
        if ending is None and "CANCELLED" in words:
            ending = "CANCELLED"
        gone = ending not in (None, "RUNNING", "PENDING", "REQUEUED", "COMPLETING")
        if ending in STOPPED or not (gone or words):
            each.cause = f"job {each.job} {f'ended as {ending}' if gone else 'has left the queue'}"
        elif gone or ending is None:
            each.state = "interrupted" if each.status.state == "interrupted" else "failed"
            each.cause = f"job {each.job} ended{f' as {ending}' if gone else ''}{words and ': '}{words}"


def _last_words(log: Path | None) -> str:
    if not log or not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_TAIL))
        lines = [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    telling = [line for line in lines if "CANCELLED" in line or not line.startswith(("srun:", "submitit "))]
    return next(reversed(telling or lines), "")[:300]
