"""Running seeds in batches until every comparison is decided, or the budget is spent."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from worldsweep.analysis import Contrast, Reading, Results, read
from worldsweep.analysis.reporting.findings import probability
from worldsweep.analysis.reporting.report import condition_called
from worldsweep.analysis.results import RUN, Standing, listing, plain_tasks
from worldsweep.analysis.selection import Missing
from worldsweep.analysis.stats.comparisons import pairs_of
from worldsweep.analysis.stats.decisions import FILE, MAX_COMPARISONS, Decision, Rules
from worldsweep.store.errors import UserError, parse, unknown
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.config.grid import Grid
from worldsweep.sweep.launch import Launch
from worldsweep.sweep.state.claims import locked
from worldsweep.sweep.watching import Listener


def decide(
    grid: Grid,
    listener: Listener,
    *,
    baseline: str | None,
    tasks: Sequence[str],
    metric: str | None,
    **numbers: float,
) -> Path:
    """The grid has a line for each condition, with the first seed. Gives the study."""
    lines, launch = grid.lines(), Launch(listener, wait=True, bears_failures=True)
    requests = grid.requests(lines)

    def run(batch: list[tuple[int, int]]) -> list[RunFolder]:
        return launch.train(*grid.compose([lines[number].with_seed(seed) for number, seed in batch]))

    configs = [request.config for request in requests]
    if len({config.seed for config in configs}) > 1:
        raise UserError(
            "decide chooses the seeds. Give at most the first, as seed=100, and --budget for how many"
        )
    if len(studies := {config.folder for config in configs}) > 1:
        raise UserError("decide works in one study")
    if len(requests) < 2 and not any(each.startswith("experiment=") for each in requests[0].overrides):
        raise UserError("decide needs conditions to compare, such as augment=none,mirror")
    study, rules = studies.pop(), parse(Rules, numbers | {"first_seed": configs[0].seed}, "decide")
    if (stored := Decision.read(study)) and (stored.rules, stored.metric) != (rules, metric):
        raise _other_rules(study, stored)
    folders = run([(number, seed) for number in range(len(requests)) for seed in rules.seeds(1)])
    numbered = {folder.path.parent.name: place // rules.batch for place, folder in enumerate(folders)}
    if len(numbered) > len(requests):
        raise UserError("a setting depends on the seed, which makes each seed a condition of its own")
    results = read([study], Reading(metric=metric), decided=False)
    contrasts = _contrasts(results, list(numbered), baseline, tasks)
    decision = _fixed(study, rules, metric, results.metric, contrasts)
    looks = 0
    while wanted := _announce(standing := decision.standing(results.scores), results, listener):
        if standing.looks == looks:
            raise UserError(f"batch {looks + 1} gave no scores for some of {listing(wanted)}")
        looks = standing.looks
        run([(numbered[name], seed) for name in wanted for seed in rules.seeds(looks + 1)[-rules.batch :]])
        results = read([study], Reading(metric=metric), decided=False)
    return study


def _contrasts(
    results: Results, names: list[str], baseline: str | None, tasks: Sequence[str]
) -> list[Contrast]:
    """The report's primary comparisons, among these conditions."""
    scores = pd.concat([results.scores, pd.DataFrame(results.missing, columns=Missing._fields)[RUN]])
    scores = scores[scores["condition"].isin(names)]
    if strange := [task for task in tasks if task not in set(scores["task"])]:
        raise UserError(unknown("task", strange[0], list(scores["task"].unique())))
    if results.primary and not baseline:
        return [
            each
            for each in results.primary
            if {each.a, each.b} <= set(names) and each.task in (tasks or [each.task])
        ]
    base = condition_called(baseline, results) if baseline else results.baseline
    held = set(zip(scores["task"], scores["condition"], strict=True))
    return [
        Contrast(task, a, b)
        for task in sorted(set(tasks or plain_tasks(scores["task"])))
        for a, b in pairs_of(sorted(names), base if baseline or base in names else None)
        if {(task, a), (task, b)} <= held
    ]


def _fixed(study: Path, rules: Rules, metric: str | None, scored: str, contrasts: list[Contrast]) -> Decision:
    if not 0 < len(contrasts) <= MAX_COMPARISONS:
        raise UserError(
            f"there are {len(contrasts)} comparisons among these conditions, and decide takes 1 to "
            f"{MAX_COMPARISONS}. Choose them with --baseline and --task"
        )
    try:
        rules.check_reach(len(contrasts))
    except ValueError as error:
        raise UserError(str(error)) from None
    decision = Decision(rules=rules, metric=metric, scored=scored, contrasts=contrasts, welch=True)
    with locked(study) as lock:
        if not (stored := Decision.read(study)):
            lock.write(study / FILE, decision.model_dump_json(indent=2).encode() + b"\n")
        elif _family(stored) != _family(decision):
            raise _other_rules(study, stored)
    return stored or decision


def _family(decision: Decision) -> list[Contrast]:
    """Without the environment, by which tasks are prefixed once a study holds two."""
    return sorted(each._replace(task=each.task.rpartition(" ")[2]) for each in decision.contrasts)


def _other_rules(study: Path, stored: Decision) -> UserError:
    rules, metric = stored.rules, f" --metric {stored.metric}" if stored.metric else ""
    return UserError(
        f"{study.name} was begun with --batch {rules.batch} --budget {rules.budget} --alpha "
        f"{rules.alpha:g}{metric} seed={rules.first_seed} and the {len(stored.contrasts)} comparison(s) in "
        f"its {FILE}. Changing the rules after a look at the scores would raise the error rate: use another "
        "study, and other seeds"
    )


def _announce(standing: Standing, results: Results, listener: Listener) -> list[str]:
    """Gives the conditions that need another batch."""
    listener.say(f"After {standing.looks * standing.batch} of at most {standing.budget} seeds:")
    for contrast, pair in standing.pairs.items():
        a, b = map(results.label, contrast.names())
        verdict = {"higher": "is higher than", "lower": "is lower than"}.get(
            standing.verdict(contrast), "against"
        )
        listener.say(f"  {contrast.task}: {a} {verdict} {b} (adjusted p = {probability(pair.p_adjusted)})")
    return standing.wanted()
