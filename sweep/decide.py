"""Running seeds in batches until every comparison is decided, or the budget is spent."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import pandas as pd

from worldsweep.analysis import Contrast, Reading, Results, read
from worldsweep.analysis.options import ALL
from worldsweep.analysis.readers.run_folders import environment_of, task_key
from worldsweep.analysis.reporting.findings import probability
from worldsweep.analysis.reporting.report import condition_called
from worldsweep.analysis.results import RUN, Origin, Standing, listing, plain_tasks, tasks_called
from worldsweep.analysis.selection import Missing, Selection, grouped
from worldsweep.analysis.stats.decisions import FILE, MAX_COMPARISONS, Decision, Rules
from worldsweep.analysis.stats.design import pairs_of
from worldsweep.analysis.stats.sequential import Layout
from worldsweep.store.conditions import merged
from worldsweep.store.config import RunConfig
from worldsweep.store.errors import UserError, parse, unknown
from worldsweep.store.folder import RunFolder
from worldsweep.sweep.config.grid import Grid
from worldsweep.sweep.launch import Launch
from worldsweep.sweep.local.processes import helper, preload
from worldsweep.sweep.state.claims import locked
from worldsweep.sweep.watching import Listener

CLAIMS = {
    "higher": "is higher than",
    "lower": "is lower than",
    "typically equivalent": "is typically equivalent to",
}


def decide(
    grid: Grid,
    listener: Listener,
    *,
    baseline: str | None,
    tasks: Sequence[str],
    metric: str | None,
    **options: float | None,
) -> Path:
    """The grid has a line for each condition and environment, with the first seed. Gives the study."""
    lines, launch = grid.lines(), Launch(listener, wait=True, bears_failures=True)
    requests, experiment = grid.compose(lines)
    options["paired"] = options.get("paired") or experiment.design.get("paired", False)

    def run(batch: list[tuple[int, int]]) -> list[RunFolder]:
        return launch.train(*grid.compose([lines[number].with_seed(seed) for number, seed in batch]))

    configs = [request.config for request in requests]
    if len({config.seed for config in configs}) > 1:
        raise UserError(
            "decide chooses the seeds. Give at most the first, as seed=100, and --budget for how many"
        )
    if len(studies := {config.folder for config in configs}) > 1:
        raise UserError("decide works in one study")
    environments = {environment_of(config.model_dump()) for config in configs}
    if len(configs) == len(environments) and not any(
        each.startswith("experiment=") for each in requests[0].overrides
    ):
        raise UserError("decide needs conditions to compare on the same task, such as augment=none,mirror")
    study, rules = studies.pop(), parse(Rules, options | {"first_seed": configs[0].seed}, "decide")
    if (stored := Decision.read(study)) and (stored.rules, stored.metric) != (rules, metric):
        raise _other_rules(study, stored)
    rules.check_reach(1, Layout(rules.paired, (1,) * len(environments)))
    numbers = _scored_on(tasks, configs) if tasks else range(len(configs))
    folders = run([(number, seed) for number in numbers for seed in rules.seeds(1)])
    numbered = {
        folder.path.parent.name: numbers[place // rules.batch] for place, folder in enumerate(folders)
    }
    if len(numbered) > len(numbers):
        raise UserError("a setting depends on the seed, which makes each seed a condition of its own")

    results = read([study], Reading(metric=metric), decided=False)
    # A study that began with a verdict on each task keeps to those.
    contrasts, groups = _contrasts(
        results, list(numbered), baseline, tasks, across=not stored or bool(stored.tasks)
    )
    if not 0 < len(contrasts) <= MAX_COMPARISONS:
        raise UserError(
            f"there are {len(contrasts)} comparisons among these conditions, and decide takes 1 to "
            f"{MAX_COMPARISONS}. Choose them with --baseline and --task"
        )
    decision = Decision(
        rules=rules,
        metric=metric,
        scored=results.metric,
        contrasts=contrasts,
        tasks=groups,
        welch=True,
        pairs_ways=True,
    )
    decision, looks = _fixed(study, decision, results), 0
    while awaited := _announce(standing := decision.standing(results), results, listener):
        if standing.looks == looks:
            raise UserError(f"batch {looks + 1} gave no scores for some of {listing(standing.wanted())}")
        looks, origins = standing.looks, {number: results.origin(name) for name, number in numbered.items()}
        run(
            [
                (number, seed)
                for number, origin in origins.items()
                if any(name == origin.condition and origin.holds(task) for task, name in awaited)
                for seed in rules.seeds(looks + 1)[-rules.batch :]
            ]
        )
        results = read([study], Reading(metric=metric), decided=False)
    return study


def _scored_on(tasks: Sequence[str], configs: list[RunConfig]) -> Sequence[int]:
    """The numbers of the configs that have any of the `tasks`. One that none has is refused."""
    preload(configs)
    with helper("worldsweep.sweep.decide") as ask:
        own = [ask("tasks_of", config) for config in configs]
    dumps = [config.model_dump() for config in configs]
    origins = [Origin("", environment_of(each), bool(task_key(each))) for each in dumps]
    numbers = set[int]()
    for task in tasks:
        # A suffix is a way of acting, or an evaluation, and shows only once the runs are made.
        if not (
            found := [
                number
                for number, (origin, names) in enumerate(zip(origins, own, strict=True))
                if any(f"{origin.task(task)}/".startswith(f"{origin.task(name)}/") for name in names)
            ]
        ):
            several = len(set(origins)) > 1
            known = (
                origin.task(name) if several or origin.is_task else name
                for origin, names in zip(origins, own, strict=True)
                for name in names
            )
            raise UserError(unknown("task", task, list(dict.fromkeys(known))))
        numbers.update(found)
    return sorted(numbers)


def tasks_of(config: RunConfig) -> list[str]:
    """As its runs will call them. This runs in a worker, since an environment's class needs torch."""
    from worldsweep.runner.parts import Part

    env = Part.load("env", merged(config.env, config.eval.env), "eval.")
    return config.eval.tasks or [task.name for task in env.cls.tasks(config.eval.env)]


def _contrasts(
    results: Results, folders: list[str], baseline: str | None, named: Sequence[str], *, across: bool
) -> tuple[list[Contrast], tuple[tuple[str, ...], ...]]:
    """The report's primary comparisons, among these folders; and the groups of tasks that they are across."""
    origins = {folder: results.origin(folder) for folder in sorted(folders)}
    scores = pd.concat([results.scores, pd.DataFrame(results.missing, columns=Missing._fields)[RUN]])
    folder_of = {
        (task, name): folder
        for task, name in dict.fromkeys(zip(scores["task"], scores["condition"], strict=True))
        for folder, origin in origins.items()
        if origin.condition == name and origin.holds(task)
    }
    known = [task for task, _ in folder_of]
    tasks = sorted(tasks_called(named, known, origins.values()) or plain_tasks(known))
    names = list(dict.fromkeys(origin.condition for origin in origins.values()))
    if results.primary and not baseline:
        contrasts = [each for each in results.primary if {each.a, each.b} <= set(names)]
        across = across and any(each.task == ALL for each in contrasts)
        contrasts = [
            each for each in contrasts if (each.task == ALL if across else not named or each.task in tasks)
        ]
    else:
        base = condition_called(baseline, results) if baseline else results.baseline
        pairs = pairs_of(names, base if baseline or base in names else None)
        contrasts = [Contrast(task, *pair) for task in tasks for pair in pairs]
        contrasts = [each for each in contrasts if set(each.samples()) <= folder_of.keys()]
        across = (
            across
            and len(tasks) > 1
            and len(contrasts) == len(tasks) * len(pairs)
            and tasks == plain_tasks([*tasks])
        )
        contrasts = [Contrast(ALL, *pair) for pair in pairs] if across else contrasts
    if across:
        tasks = [
            task
            for task in tasks
            if all(set(each._replace(task=task).samples()) <= folder_of.keys() for each in contrasts)
        ]
    groups = grouped(tasks, Selection.of(results.scores).sharing_runs(tasks)) if across else []
    stored = []
    for each in contrasts if tasks else ():
        a, b = (folder_of[side] for side in each._replace(task=tasks[0] if across else each.task).samples())
        stored.append(each._replace(a=a, b=b))
    return stored, tuple(map(tuple, groups))


def _fixed(study: Path, decision: Decision, results: Results) -> Decision:
    """The study's, which this becomes if it has none."""

    def family(decision: Decision) -> set[object]:
        samples = (frozenset(results.located(each).samples()) for each in decision.contrasts)
        return {*samples, *chain(*decision.groups(results))}

    with locked(study) as lock:
        if not (stored := Decision.read(study)):
            for contrast in decision.contrasts:
                decision.rules.check_reach(len(decision.contrasts), decision.layout(contrast))
            lock.write(study / FILE, decision.model_dump_json(indent=2).encode() + b"\n")
        elif family(stored) != family(decision):
            raise _other_rules(study, stored)
    return stored or decision


def _other_rules(study: Path, stored: Decision) -> UserError:
    rules, metric = stored.rules, f" --metric {stored.metric}" if stored.metric else ""
    more = " --paired" * rules.paired + (f" --margin {rules.margin:g}" if rules.margin else "") + metric
    return UserError(
        f"{study.name} was begun with --batch {rules.batch} --budget {rules.budget} --alpha "
        f"{rules.alpha:g}{more} seed={rules.first_seed} and the {len(stored.contrasts)} comparison(s) in "
        f"its {FILE}. Changing the rules after a look at the scores would raise the error rate: use another "
        "study, and other seeds"
    )


def _announce(standing: Standing, results: Results, listener: Listener) -> list[tuple[str, str]]:
    """Gives the tasks and conditions that need another batch."""
    listener.say(f"After {standing.looks * standing.batch} of at most {standing.budget} seeds:")
    for contrast, pair in standing.pairs.items():
        (a, b), verdict = map(results.label, contrast.names()), standing.verdict(contrast)
        p = probability(pair.p_equivalent if verdict.endswith("equivalent") else pair.p_adjusted)
        task = "across tasks" if standing.tasks else contrast.task
        listener.say(f"  {task}: {a} {CLAIMS.get(verdict, 'against')} {b} (adjusted p = {p})")
    return standing.awaited()
