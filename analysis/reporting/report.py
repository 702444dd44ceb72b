"""A whole report, from results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from worldsweep.analysis.options import ALL, Testing, Unit
from worldsweep.analysis.reporting import display, documents
from worldsweep.analysis.reporting.figures import draw_all
from worldsweep.analysis.reporting.findings import answer, findings, method, method_across_tasks, sample_size
from worldsweep.analysis.reporting.output import write_files
from worldsweep.analysis.results import ReportError, Results, listing
from worldsweep.analysis.stats.across_tasks import across_tasks
from worldsweep.analysis.stats.aggregates import aggregate, aggregate_curves, pool
from worldsweep.analysis.stats.comparisons import on_each_task
from worldsweep.analysis.stats.design import Design
from worldsweep.analysis.stats.summary import summarise, tidy


@dataclass
class Report:
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    findings: dict[str, list[str]]
    main_tables: list[display.Table]
    answer: str


def write_report(
    results: Results,
    folder: str | Path,
    testing: Testing | None = None,
    unit: Unit = "seed",
    title: str = "Report",
    labels: Sequence[str] = (),
) -> Report:
    """`unit` says what a row of the scores is. Each of the `labels` renames a condition, as OLD=NEW."""
    results = replace(results, scores=tidy(results.scores))
    testing, standing = _testing(results, testing or Testing(), unit), results.standing
    results, design = _relabelled(results, labels), Design(results.scores, testing)
    comparisons = on_each_task(design, standing)
    summary = summarise(results.scores, results.curves)
    pooled, pooling = pool(results.scores, testing.normalise)
    aggregates, curves = aggregate(pooled), aggregate_curves(pooled, results.curves)
    pairs = comparisons[comparisons["decides"].astype(bool)]
    primary = pairs["primary"].astype(bool)

    declared = {each.task for each in (standing.pairs if standing else testing.primary)}
    across = across_tasks(design, standing) if ALL in declared or not declared else pd.DataFrame()
    kind, name = ("primary", "Comparisons") if across.empty else ("secondary", "Comparisons on single tasks")

    main_tables = [display.summary_table(summary, results, sample_size(results, unit))]
    more_tables = []
    if not across.empty:
        main_tables, more_tables = [display.task_table(summary, results)], main_tables
    main_tables += filter(None, [display.accuracy_table(results)])
    if not aggregates.empty:
        main_tables.append(display.aggregate_table(aggregates, results, pooling, pooled["optimum"].max()))
    if not across.empty:
        main_tables.append(
            display.verdict_table(across, results, method_across_tasks(results, across, testing))
        )
    if primary.any():
        caption = method(results, comparisons, testing, unit, kind)
        (main_tables if across.empty else more_tables).append(
            display.comparison_table(name, pairs[primary], results, caption)
        )
        more_tables.append(display.evidence_table(comparisons, results, unit))
    if not primary.all():
        others = "pairs that were not declared" if declared - {ALL} else "tasks with a suffix"
        tests = "Fixed-sample tests" if standing else "The same tests"
        caption = f"{tests} on the {others}, corrected among themselves. They are leads, not findings."
        more_tables.append(
            display.comparison_table("Exploratory comparisons", pairs[~primary], results, caption)
        )
    found = findings(results, comparisons, across, testing, unit)
    if not across.empty:
        comparisons = pd.concat([across, comparisons.assign(primary=False)], ignore_index=True)
    sentence = answer(results, pairs[primary] if across.empty else across)
    report = Report(summary, comparisons, found, main_tables, sentence)

    pictures = draw_all(results, summary, pairs if across.empty else across, pooled, aggregates, curves)
    content = {
        "title": title,
        "answer": sentence,
        "lead": {each.name: each for each in pictures}[
            "final_scores" if aggregates.empty else "aggregate_iqm"
        ],
        "findings": report.findings,
        "tables": main_tables + more_tables,
        "main_tables": main_tables,
        "more_tables": more_tables,
        "pictures": pictures,
    }
    files = {name: documents.render(name, **content) for name in ("index.html", "report.md", "tables.tex")}
    files["scores.csv"] = documents.csv(results.scores)
    files["summary.csv"] = documents.csv(
        summary.assign(label=summary["condition"].map(results.label))[
            [*summary.columns[:-1], "label", "missing"]
        ]
    )
    files["comparisons.csv"] = documents.csv(comparisons)
    if not results.curves.empty:
        files["curves.csv"] = documents.csv(results.curves.rename(columns={"x": results.x_label}))
    if not results.measures.empty:
        files["measures.csv"] = documents.csv(results.measures)
    if not aggregates.empty:
        files["aggregate.csv"] = documents.csv(aggregates)
    if not curves.empty:
        files["aggregate_curves.csv"] = documents.csv(curves.rename(columns={"x": results.x_label}))
    for picture in pictures:
        files |= {f"figures/{picture.name}.png": picture.png, f"figures/{picture.name}.pdf": picture.pdf}
    write_files(Path(folder), files)
    return report


def _testing(results: Results, testing: Testing, unit: Unit) -> Testing:
    """With what the study's experiment or decision has fixed."""
    named = None if testing.baseline is None else condition_called(testing.baseline, results)
    testing = replace(
        testing,
        baseline=named or results.baseline,
        primary=testing.primary or results.primary,
        paired=testing.paired or (results.paired and unit == "seed"),
    )
    if not (standing := results.standing):
        return testing
    if testing.alpha not in (Testing.alpha, standing.alpha) or (testing.correction, testing.family) != (
        "holm",
        "test",
    ):
        raise ReportError(
            f"this study's seeds were chosen by a test at alpha {standing.alpha:g} with Holm's "
            "correction, so its report takes no --alpha, --correction or --family"
        )
    if testing.paired and not results.paired:
        raise ReportError(
            "this study's seeds were chosen by an unpaired test, so its report takes no --paired"
        )
    if standing.margin and testing.margin not in (None, standing.margin):
        raise ReportError(
            f"this study's seeds were chosen with --margin {standing.margin:g}, so its report takes no other"
        )
    return replace(testing, alpha=standing.alpha, margin=standing.margin or testing.margin)


def _relabelled(results: Results, labels: Sequence[str]) -> Results:
    """Either side may hold an = too, so the old name is the longest start that names a condition."""
    renamed = dict(results.labels)
    for text in labels:
        error = ReportError(f"--label {text}: write it as OLD=NEW")
        for end in [place for place, letter in enumerate(text[:-1]) if letter == "="][::-1]:
            try:
                renamed[condition_called(text[:end], results, "label")] = text[end + 1 :]
                break
            except ReportError as unknown:
                error = unknown
        else:
            raise error
    results = replace(results, labels=renamed)
    names = results.scores["condition"].drop_duplicates().map(results.label)
    if labels and names.duplicated().any():
        raise ReportError(f"--label would call two conditions '{names[names.duplicated()].iloc[0]}'")
    return results


def condition_called(name: str, results: Results, role: str = "baseline") -> str:
    """By its name, its label, or the part of its label that only it has: `augment=none`, or `none`."""
    labels = {condition: results.label(condition) for condition in results.scores["condition"].unique()}
    wanted = set(name.casefold().split())
    for matches in (
        [
            condition
            for condition, label in labels.items()
            if name == label or results.origin(name).condition == condition
        ],
        [condition for condition, label in labels.items() if name.casefold() == label.casefold()],
        [
            condition
            for condition, label in results.labels.items()
            if condition in labels
            and wanted <= {*label.casefold().split(), *label.casefold().replace("=", " ").split()}
        ],
    ):
        if len(matches) == 1:
            return matches[0]
    problem = "could be several conditions" if matches else "is none of the conditions"
    choices = listing((f"'{labels[condition]}'" for condition in matches or labels), 40)
    raise ReportError(f"the {role} '{name}' {problem}. Valid choices: {choices}")
