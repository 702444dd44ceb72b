"""What a reader should know of the runs besides their scores: what differs, and what looks wrong."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from worldsweep.analysis.options import Reading
from worldsweep.analysis.readers.external.scoring import FINISHED_SHARE
from worldsweep.analysis.readers.labels import Condition
from worldsweep.analysis.readers.run_folders import ScoredRun
from worldsweep.analysis.results import Results, listing

SHORTFALL = 0.03  # of the greedy score, below which a search is not said to fall short

Labelled = list[tuple[str, ScoredRun]]


def differences(conditions: list[Condition], reading: Reading) -> Iterator[str]:
    """Whatever, besides the settings under study, could make two runs score differently."""
    by_environment: dict[str, Labelled] = {}
    for condition in conditions:
        finished = [(condition.label, run) for run in condition.runs if run.finished]
        by_environment.setdefault(condition.environment, []).extend(finished)
    runs = [each for own in by_environment.values() for each in own]
    trained = [(label, run) for label, run in runs if run.status.step]
    if isinstance(reading.step, float | int):
        yield f"Scores are from each run's last validation up to step {reading.step:,.0f}, not its test."
    for own in by_environment.values():  # since each task of a suite may have a protocol of its own
        if not isinstance(reading.step, float | int) and (
            text := _split(
                [(label, run) for label, run in own if run.status.step],
                lambda run: f"{run.status.earlier_steps + run.config.get('steps', 0)} steps",
            )
        ):
            yield f"Runs were trained on different budgets: {text}."
        if text := _split(
            own, lambda run: "eval.seed={seed} eval.episodes={episodes}".format(**run.config["eval"])
        ):
            yield f"Runs were scored on different episodes: {text}."
    if text := _split(trained, lambda run: run.status.precision):
        yield f"Runs were made at different precisions: {text}."
    if text := _split(runs, lambda run: (run.status.provenance or [{}])[-1].get("versions", {}).get("torch")):
        yield f"Runs were made with different versions of torch: {text}."
    if earlier := {
        f"{label} ({run.status.earlier_steps})": None for label, run in runs if run.status.earlier_steps
    }:
        yield f"Steps include those of the runs whose weights these started from: {listing(earlier)}."
    yield from _changes_of_code(runs, "runs")
    later: dict[str, Labelled] = {}
    for label, run in runs:
        for each in run.evaluations:
            later.setdefault(each.path.name, []).extend([(label, each)] * each.finished)
    for name, evaluations in later.items():
        yield from _changes_of_code(evaluations, f"the evaluations {name}")


def _changes_of_code(runs: Labelled, kind: str) -> Iterator[str]:
    versions: dict[str, set[str]] = {}
    for _, run in runs:
        for code in run.code:
            for name, digest in code.items():
                versions.setdefault(name, set()).add(digest)
    if changed := sorted(name for name, digests in versions.items() if len(digests) > 1):
        affected = [(label, run) for label, run in runs if any(code.keys() & changed for code in run.code)]
        text = _split(
            affected, lambda run: "code " + " then ".join(code.hash[:8] for code in run.status.code)
        )
        yield f"The code of {listing(changed)} changed between or during {kind}{': ' if text else ''}{text}."


def _split(runs: Labelled, feature: Callable[[ScoredRun], Any]) -> str:
    found: dict[Any, dict[str, list[int]]] = {}
    for label, run in runs:
        found.setdefault(feature(run), {}).setdefault(label, []).append(run.config["seed"])
    return (
        "" if len(found) < 2 else "; ".join(f"{value} in {_naming(where)}" for value, where in found.items())
    )


def _naming(seeds: dict[str, list[int]]) -> str:
    return listing((f"{label} (seed {listing(dict.fromkeys(own), 5)})" for label, own in seeds.items()), 6)


def unequal_steps(results: Results) -> Iterator[str]:
    """Where the scores of one task are from far apart in training. Agents that are not trained have none."""
    scores = results.scores[~results.scores["diverged"] & (results.scores["step"] > 0)]
    steps = scores.groupby("task")["step"]
    uneven = scores[steps.transform("min") < FINISHED_SHARE * steps.transform("max")]
    if not uneven.empty:
        spans = uneven.groupby("condition", sort=False)["step"].agg(["min", "max"])
        where = listing(
            f"{results.label(str(name))} at step {low:,.0f}" + (f" to {high:,.0f}" if high > low else "")
            for name, low, high in spans.itertuples()
        )
        yield (
            f"On {listing(uneven['task'].unique(), 6)}, runs are compared at different budgets: {where}. "
            "Choose a --step at which all were evaluated."
        )


def cut_episodes(results: Results) -> Iterator[str]:
    cut = results.measures[results.measures["measure"] == "cut_short"]
    for (condition, task), rows in cut.groupby(["condition", "task"], sort=False):
        if share := rows["value"].mean():
            yield (
                f"{share:.0%} of the test episodes of {results.label(str(condition))} on {task} were cut "
                "short at env.cut_at steps, because the environment has no limit of its own. Set env.horizon "
                "to the length that the task should have."
            )


def weak_searches(results: Results) -> Iterator[str]:
    """A search that does worse than the Q that it starts from is a sign of a faulty model."""
    scores = results.scores[["condition", "task", "seed", "score"]]
    greedy = scores[scores["task"].str.endswith("/noplan")]
    both = pd.merge(
        scores,
        greedy.assign(task=greedy["task"].str.removesuffix("/noplan")),
        on=["condition", "task", "seed"],
    )
    scale = 1 if results.metric == "success" else both["score_y"].abs()
    short = both[both["score_y"] - both["score_x"] > SHORTFALL * scale + 1e-9]
    for (condition, task), rows in short.groupby(["condition", "task"], sort=False):
        seeds = (
            f"seed {row.seed} ({row.score_x:.3g} against {row.score_y:.3g})" for row in rows.itertuples()
        )
        yield (
            f"On {task}, the search of {results.label(str(condition))} scores below the same run's greedy Q: "
            f"{listing(seeds, 5)}. Look at its model's accuracy."
        )
