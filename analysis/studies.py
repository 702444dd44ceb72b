"""From stored runs to results: which runs count, and what a reader should know of them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from worldsweep.analysis.labels import Condition, group_runs, label_conditions
from worldsweep.analysis.options import Reading
from worldsweep.analysis.results import RUN, ReportError, Results, listing
from worldsweep.analysis.run_folders import EPISODE_METRICS, StoredRun

FINISHED = ("done", "diverged")
UNFINISHED = {
    "queued": "has not started",
    "running": "has not finished (last heard of at step {step})",
    "interrupted": "was interrupted at step {step}",
    "failed": "failed at step {step}: {error}",
}


def read_studies(folders: list[Path], reading: Reading) -> Results:
    results = Results(pd.DataFrame())
    conditions = group_runs([StoredRun.read(folder) for folder in folders])
    results.labels = label_conditions(conditions)
    for condition in conditions:
        condition.runs = _one_for_each_seed(condition, results)
    results.left_out += _missing_seeds(conditions)
    for condition in conditions:
        condition.runs = [run for run in condition.runs if run.state in FINISHED]
    _read_scores(conditions, reading, results)
    results.notes += _differences([each for each in conditions if each.runs], results, reading)
    return results


def _one_for_each_seed(condition: Condition, results: Results) -> list[StoredRun]:
    kept: dict[int, StoredRun] = {}
    for run in sorted(condition.runs, key=lambda run: run.state not in FINISHED):
        first = kept.setdefault(run.config["seed"], run)
        if first is not run:
            results.notes.append(f"{run.path} is the same run as {first.path}, which alone counts.")
        elif run.state not in FINISHED:
            cause = UNFINISHED.get(run.state, "is in an unknown state")
            results.left_out.append(
                f"{run.name} {cause.format(step=run.status['step'], error=run.status.get('error'))}"
            )
        elif run.state == "diverged":
            results.notes.append(f"{run.name} diverged, and ranks last: {run.status.get('error')}.")
    return [kept[seed] for seed in sorted(kept)]


def _missing_seeds(conditions: list[Condition]) -> Iterator[str]:
    seeds = {each.name: {run.config["seed"] for run in each.runs} for each in conditions}
    everywhere = set().union(*seeds.values())
    for name, own in seeds.items():
        if own != everywhere:
            yield f"{name} has no run for seed {listing(sorted(everywhere - own))}, which others have"


def _read_scores(conditions: list[Condition], reading: Reading, results: Results) -> None:
    several_envs = len({_environment(each) for each in conditions}) > 1
    scores, curves = [], []
    metrics: dict[str, None] = {}
    tasks: dict[Any, dict[str, None]] = {}
    for condition in conditions:
        env = _environment(condition)
        for run in condition.runs:
            if run.state == "diverged" and not _before_divergence(run, reading):
                continue
            episodes, metric = run.episodes(reading)
            metrics[metric] = None
            if several_envs:  # their tasks share names, and nothing else
                episodes["task"] = f"{env} " + episodes["task"]
            validation = episodes[episodes["split"] == "validation"]
            final = _final(run, episodes[episodes["split"] == "test"], validation, reading)
            if final.empty:
                results.left_out.append(f"{run.name} has no {metric} to be scored on")
                continue
            keys = ["task", "step", "episode"] if reading.unit == "episode" else ["task", "step"]
            identity = {"condition": condition.name, "seed": run.config["seed"]}
            scores.append(_means(final, keys).assign(**identity, diverged=False))
            curves.append(_means(validation, ["task", "step", "update"]).assign(**identity))
            tasks.setdefault(env, {}).update(dict.fromkeys(final["task"]))

    for condition in conditions:
        env = _environment(condition)
        for run in condition.runs:
            if run.state == "diverged" and not _before_divergence(run, reading):
                if reading.unit == "episode":
                    raise ReportError(f"{run.name} diverged and so has no episodes: use --unit seed")
                own = list(tasks.get(env, [f"{env} train" if several_envs else "train"]))
                row = {"condition": condition.name, "seed": run.config["seed"], "step": run.status["step"]}
                scores.append(pd.DataFrame({"task": own, **row, "score": np.nan, "diverged": True}))
    if not scores:
        raise ReportError("no run has a score yet:\n  " + "\n  ".join(results.left_out[:20]))

    order = {condition.name: number for number, condition in enumerate(conditions)}
    table = pd.concat(scores).sort_values("seed", kind="stable")
    results.scores = table.sort_values("condition", key=lambda names: names.map(order), kind="stable")
    results.metric = " or ".join(metrics) or "score"
    if curves:
        points = pd.concat(curves)
        # With fixed data every step is taken before the first update.
        by_update = points.duplicated([*RUN, "step"]).any()
        results.curves = points.assign(x=points["update" if by_update else "step"])[[*RUN, "x", "score"]]
        results.x_label = "updates" if by_update else "environment steps"


def _environment(condition: Condition) -> str:
    return str(condition.settings.get("env.id") or condition.settings.get("env.name"))


def _before_divergence(run: StoredRun, reading: Reading) -> bool:
    return isinstance(reading.step, float | int) and reading.step < run.status["step"]


def _final(run: StoredRun, test: pd.DataFrame, validation: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    if isinstance(reading.step, float | int):
        reached = validation[validation["step"] <= reading.step]
        return reached[reached["update"] == reached["update"].max()]
    if reading.metric in (None, *EPISODE_METRICS):
        expected = run.config["eval"].get("episodes", 1)
        if len(test) < expected or test.duplicated(["task", "episode"]).any():
            raise ReportError(
                f"{run.path / 'episodes.csv'} does not hold its {expected} test episodes, once each"
            )
    return test


def _means(episodes: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return episodes.groupby(keys, sort=False, as_index=False)[["score"]].mean()


def _differences(conditions: list[Condition], results: Results, reading: Reading) -> Iterator[str]:
    """Whatever, besides the settings under study, could make two runs score differently."""
    runs = [(results.label(each.name), run) for each in conditions for run in each.runs]
    trained = [(label, run) for label, run in runs if run.status["step"]]

    def split(some: list[tuple[str, StoredRun]], feature: Callable[[StoredRun], Any]) -> str:
        found: dict[Any, dict[str, list[int]]] = {}
        for label, run in some:
            found.setdefault(feature(run), {}).setdefault(label, []).append(run.config["seed"])
        return (
            ""
            if len(found) < 2
            else "; ".join(f"{value} in {_naming(where)}" for value, where in found.items())
        )

    if isinstance(reading.step, float | int):
        yield f"Scores are from each run's last validation up to step {reading.step:,.0f}, not its test."
    elif text := split(trained, lambda run: f"{run.config.get('steps')} steps"):
        yield f"Runs were trained on different budgets: {text}."
    if text := split(
        runs, lambda run: "eval.seed={seed} eval.episodes={episodes}".format(**run.config["eval"])
    ):
        yield f"Runs were scored on different episodes: {text}."
    if text := split(trained, lambda run: run.status.get("precision")):
        yield f"Runs were made at different precisions: {text}."
    if text := split(
        runs, lambda run: (run.status.get("provenance") or [{}])[-1].get("versions", {}).get("torch")
    ):
        yield f"Runs were made with different versions of torch: {text}."

    versions: dict[str, set[str]] = {}
    for _, run in runs:
        for code in run.status.get("code", []):
            for module, digest in code["modules"].items():
                versions.setdefault(module, set()).add(digest)
    if changed := sorted(module for module, digests in versions.items() if len(digests) > 1):
        affected = [
            (label, run)
            for label, run in runs
            if any(code["modules"].keys() & changed for code in run.status.get("code", []))
        ]
        text = split(
            affected, lambda run: "code " + " then ".join(code["hash"][:8] for code in run.status["code"])
        )
        yield f"The code of {listing(changed)} changed between or during runs{': ' if text else ''}{text}."


def _naming(seeds: dict[str, list[int]]) -> str:
    return listing((f"{label} (seed {listing(own, 5)})" for label, own in seeds.items()), 6)
