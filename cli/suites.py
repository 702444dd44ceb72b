"""The table with which a sweep over a benchmark suite ends."""

from worldsweep.store.errors import UserError
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.config.requests import Request


def report_suites(requests: list[Request], folders: list[RunFolder]) -> None:
    """If every run has finished, and some task has more than one method. `folders` are the requests'."""
    suites = [request.config.suite for request in requests]
    tasks, conditions = {each.task for each in suites if each}, {folder.path.parent for folder in folders}
    if not all(suites) or len(conditions) <= len(tasks) or len({folder.study for folder in folders}) > 1:
        return
    if not all(folder.read_status().finished for folder in folders):
        return
    from worldsweep.analysis import read, write_report  # which other sweeps need not import
    from worldsweep.cli.tables import show

    study = folders[0].study
    try:
        show(write_report(read([study]), study / "report", title=study.name), study / "report/index.html")
    except UserError as error:  # the runs themselves are fine
        print(f"There is no table yet: {error}")
