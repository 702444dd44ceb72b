"""A study's W&B workspace, and its report's tables."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import wandb
import wandb_workspaces.reports.v2.interface as panels
import wandb_workspaces.workspaces as workspaces

from worldsweep.analysis import Reading, ReportError, Testing, read, write_report
from worldsweep.store.config import WandbConfig
from worldsweep.sweep.state.claims import SWEEPS, locked
from worldsweep.sweep.tracking.runs import digest, opened

TABLES = ("scores", "summary", "comparisons")
BY_CONDITION: dict[str, Any] = {
    "groupby": "condition",
    "groupby_aggfunc": "mean",
    "groupby_rangefunc": "stderr",
}


def sections(keys: set[str], x: str, tasks: Iterable[str] = ("train",)) -> list[workspaces.Section]:
    """For the metrics that the runs have logged. `x` is step or update."""

    def curves(chosen: list[str]) -> list[Any]:
        return [panels.LinePlot(title=key, x=x, y=[key], **BY_CONDITION) for key in chosen]

    validation = sorted(key for key in keys if key.startswith("validation/"))
    model = [key for key in validation if "/model/" in key]
    ood = sorted(key for key in keys if key.startswith("test/ood_") and key.split("/")[2:] == ["success"])
    bars = {
        "Test score" if task == "train" else task: [
            f"test/{task}/" + ("success" if f"test/{task}/success" in keys else "return")
        ]
        for task in sorted(tasks)
    } | {"OOD success by difficulty": ood}
    found = {
        "Curves by condition": curves([key for key in validation if key not in model]),
        "Final scores": [
            panels.BarPlot(title=title, metrics=list(own), **BY_CONDITION)
            for title, own in bars.items()
            if own
        ],
        "Model accuracy": curves(model),
        "Losses": curves(sorted(key for key in keys if key.startswith("loss"))),
    }
    return [workspaces.Section(name=name, panels=own, is_open=True) for name, own in found.items() if own]


def save_dashboard(study: Path, entity: str, project: str, content: list[workspaces.Section]) -> str:
    """Updates the one that was saved before, if the server still has it. Gives its address."""
    address = study / SWEEPS / f"dashboard-{digest(entity, project)}.txt"
    title = study.name.encode("ascii", "replace").decode()  # W&B refuses some characters
    workspace = workspaces.Workspace(entity=entity, project=project, name=f"worldsweep: {title}")
    with suppress(FileNotFoundError, ValueError):
        workspace = workspaces.Workspace.from_url(address.read_text())
    workspace.sections = content
    only = [workspaces.Config("study") == study.name, workspaces.Metric("JobType") == "train"]
    workspace.runset_settings = workspaces.RunsetSettings(
        filters=only, groupby=[workspaces.Config("condition")]
    )
    url = workspace.save().url
    with locked(study) as lease:
        lease.write(address, url.encode())
    return url


def attach_tables(study: Path, settings: WandbConfig) -> bool:
    """Those of the study's own report, if it is newer than every run. Else those of a default one."""
    newest = max(file.stat().st_mtime for file in study.glob("*/seed*/**/status.json"))
    with tempfile.TemporaryDirectory() as scratch:
        report = study / "report"
        if not (report / "scores.csv").exists() or (report / "scores.csv").stat().st_mtime < newest:
            report, reading = Path(scratch), Reading()
            try:
                write_report(read([study], reading), report, Testing(), reading.unit, study.name)
            except ReportError:
                return False
        tables = {name: pd.read_csv(report / f"{name}.csv") for name in TABLES}
    name = f"{study.name}/report"
    with opened(settings, id=digest(name), name=name, job_type="report", config={"study": study.name}) as run:
        content = digest(*(table.to_csv() for table in tables.values()))
        if run.summary.get("content") != content:
            logged = {f"report/{name}": wandb.Table(dataframe=table) for name, table in tables.items()}
            run.log(logged | {"content": content})
    return True
