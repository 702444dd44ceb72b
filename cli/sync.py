"""`worldsweep sync`."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from worldsweep.store.config import WandbConfig
from worldsweep.store.errors import UserError, parse
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.state.study_state import find_runs


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "worldsweep sync",
        description="Send W&B what it lacks of a study, with a dashboard and the report's tables.",
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="STUDY")
    for name in ("project", "entity"):
        parser.add_argument(
            f"--{name}", help=f"or wandb.{name}=... (default: what each run was started with)"
        )
    return parser


def main(arguments: list[str]) -> None:
    options = parser().parse_intermixed_args([re.sub(r"^wandb\.(?=\w+=)", "--", each) for each in arguments])
    chosen = {name: value for name in ("project", "entity") if (value := getattr(options, name))}
    places: dict[tuple[Path, str | None, str], dict[RunFolder, WandbConfig]] = {}
    for run in find_runs(options.paths):
        if not run.trained and run.read_status().provenance:
            settings = parse(WandbConfig, run.read_config()["wandb"] | chosen | {"mode": "online"}, "wandb")
            places.setdefault((run.study, settings.entity, settings.project), {})[run] = settings
    if not places:
        raise UserError("no run there has started yet")

    import wandb  # only now, so that --help answers at once

    refused: list[str] = []
    try:
        for (study, *_), runs in places.items():
            _sync(study, runs, refused)
    except (wandb.Error, TimeoutError) as error:
        raise UserError(f"W&B: {error}\nNothing is lost: run this again when it answers.") from None
    if refused:
        raise UserError(
            f"W&B refused {len(refused)} run(s), such as {refused[0]}, and has all the rest. It never takes "
            "back a run that was deleted there. To send those again, use another wandb.project="
        )


@contextmanager
def _bearing_refusal(name: str, refused: list[str]) -> Iterator[None]:
    from worldsweep.sweep.tracking.runs import is_refusal

    try:
        yield
    except Exception as error:
        if not is_refusal(error):
            raise
        refused.append(name)
        print(f"{name}: W&B refused it: {str(error).strip().splitlines()[0]}")


def _sync(study: Path, runs: dict[RunFolder, WandbConfig], refused: list[str]) -> None:
    from worldsweep.sweep.tracking import dashboard
    from worldsweep.sweep.tracking.runs import task_of, tracking, under_task

    entity, keys, tasks, fixed_data = None, set[str](), set[str](), False
    for folder, settings in runs.items():
        with _bearing_refusal(folder.name, refused):
            with tracking(folder, settings) as copy:
                if copy:
                    entity = copy.run.entity
                    copy.catch_up()
            print(
                f"{folder.name}: "
                + (f"W&B has its {copy.sent} row(s)" if copy else "its sweep is uploading it")
            )
        rows = folder.read_metrics()
        tasks.add(task := task_of(folder.read_config()))
        keys.update(*(under_task(row, task) for row in rows))
        fixed_data |= len({row["step"] for row in rows}) == 1 < len({row["update"] for row in rows})
    with _bearing_refusal(f"{study.name}/report", refused):
        if dashboard.attach_tables(study, settings):
            print(f"The report's tables are in the run {study.name}/report.")
    if entity := entity or settings.entity:
        content = dashboard.sections(keys, "update" if fixed_data else "step", tasks)
        print(f"Dashboard: {dashboard.save_dashboard(study, entity, settings.project, content)}")
