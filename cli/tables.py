"""A report in the terminal."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from worldsweep.analysis.reporting.documents import printable
from worldsweep.analysis.reporting.report import Report

MOST_ROWS = 40


def show(report: Report, page: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for table in report.main_tables:
        drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in table.cells:
            drawn.add_column(
                str(name), justify="left" if name in table.text_columns else "right", overflow="fold"
            )
        for row, marked in zip(table.cells.head(MOST_ROWS).to_numpy(), table.marked, strict=False):
            drawn.add_row(*map(printable, row), style="bold" if marked else None)
        console.print(table.title, style="bold")
        console.print(drawn)
        if len(table.cells) > MOST_ROWS:
            console.print("The page has more rows.")
        console.print(printable(table.caption), style="dim", end="\n\n", width=110)
    for heading, sentences in report.findings.items():
        console.print(heading, style="bold")
        for sentence in sentences[:MOST_ROWS]:
            console.print(f"- {printable(sentence)}", soft_wrap=True)
        if len(sentences) > MOST_ROWS:
            console.print(f"- The page has {len(sentences) - MOST_ROWS} more.")
        console.print()
    console.print(printable(report.answer), style="bold", soft_wrap=True)
    console.print(f"The page: {page.resolve()}", soft_wrap=True)
