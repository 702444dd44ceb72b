"""The report's figures, sized for a paper's column or page."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from worldsweep.analysis.options import ALL
from worldsweep.analysis.reporting.display import AGGREGATE_NAMES
from worldsweep.analysis.results import Chart, Results, plain_tasks
from worldsweep.analysis.stats.aggregates import AGGREGATES, profiles
from worldsweep.analysis.stats.summary import half_width

# Okabe and Ito's colours, without the yellow. With the dashes and markers they tell 21 conditions apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"]
DASHES, MARKERS = ["-", "--", ":"], ["o", "s", "^"]
VERDICT_MARKERS: dict[int, Any] = {0: "v", 2: "^", 3: "o"}
MOST_CONDITIONS, MOST_TASKS, MOST_BANDS, MOST_POINTS = 21, 30, 7, 200
FEW_TASKS = 12  # in one figure. Up to MOST_TASKS have their learning curves drawn, in smaller panels
COLUMN, PAGE, DPI = 3.4, 6.9, 200  # inches
STYLE: Any = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titley": 1.0,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,
}


@dataclass
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float


def draw_all(
    results: Results,
    summary: pd.DataFrame,
    pairs: pd.DataFrame,
    pooled: pd.DataFrame,
    aggregates: pd.DataFrame,
    curves: pd.DataFrame,
) -> list[Picture]:
    """`pairs` are the verdicts on single tasks, or those across tasks; `curves` are the aggregate ones."""
    artist = _Artist(results, summary)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn = []
        if not aggregates.empty:
            drawn += [artist.aggregates(aggregates), artist.aggregate_curves(curves), artist.profiles(pooled)]
        drawn += [artist.curves(), artist.scores(), artist.matrix(pairs), artist.difficulty()]
        drawn += [artist.chart(chart, number) for number, chart in enumerate(results.charts, 1)]
        return [
            _saved(name, caption + artist.limits, figure) for name, caption, figure in filter(None, drawn)
        ]


def _saved(name: str, caption: str, figure: Figure) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine("none")  # laying out is the slow part, and once is enough
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), figure.get_figwidth())


Drawn = tuple[str, str, Figure] | None


class _Artist:
    def __init__(self, results: Results, summary: pd.DataFrame) -> None:
        self.results, self.summary = results, summary.set_index(["task", "condition"])
        conditions, tasks = list(results.scores["condition"].unique()), plain_tasks(summary["task"])
        ranks = summary.assign(rank=summary.groupby("task")["mean"].rank(pct=True))
        best = ranks.groupby("condition")["rank"].mean().fillna(0).nlargest(MOST_CONDITIONS).index
        self.conditions, self.tasks = [name for name in conditions if name in best], tasks
        self.labels = [textwrap.fill(results.label(name), 34, max_lines=3) for name in self.conditions]
        self.row_height = 0.05 + 0.11 * max(label.count("\n") + 1 for label in self.labels)
        self.label_width = _width(self.labels)
        self.limits = ""
        if len(conditions) > MOST_CONDITIONS:
            self.limits = f" Only the {MOST_CONDITIONS} highest-ranking conditions are drawn."

    def _first(self, tasks: list[str], most: int) -> tuple[list[str], str]:
        """And what a caption must say of that."""
        limit = f" Only the first {most} tasks are drawn; choose others with --task."
        return tasks[:most], limit * (len(tasks) > most)

    def curves(self) -> Drawn:
        curves = self.results.curves
        curves = curves[curves["task"].isin(self.tasks) & curves["condition"].isin(self.conditions)]
        ranges = curves.groupby("task")["score"].agg(["min", "max"])
        lengths = curves.groupby("task", sort=False)["x"].nunique()
        tasks = [task for task in self.tasks if lengths.get(task, 0) > 1]
        tasks, limit = self._first(tasks, MOST_TASKS if len(tasks) <= MOST_TASKS else FEW_TASKS)
        if not tasks:
            return None
        figure, panels = self._panels(tasks, 1.7 if len(tasks) <= FEW_TASKS else 1.15, legend=self.labels)
        by_panel = dict(iter(curves[curves["task"].isin(tasks)].groupby(["task", "condition"])))
        for task, axes in panels.items():
            for number, condition in enumerate(self.conditions):
                if (points := by_panel.get((task, condition))) is None:
                    continue
                x, mean, half = _across_seeds(points)
                # With few seeds a band reaches far past any score that a run can get.
                band = np.clip([mean - half, mean + half], *ranges.loc[task].to_numpy(float))
                self._curve(axes, number, x, mean, band)
        self._axis_names(panels, self.results.x_label, self.results.metric)
        caption = f"Learning curves: the mean over seeds{self._bands}, cut to the range of the scores.{limit}"
        return "learning_curves", caption, figure

    def aggregate_curves(self, curves: pd.DataFrame) -> Drawn:
        curves = curves[curves["condition"].isin(self.conditions)]
        if curves["x"].nunique() < 2:
            return None
        figure, panels = self._panels([""], 2.0, legend=self.labels)
        for number, condition in enumerate(self.conditions):
            x, iqm, *band = (
                curves.loc[curves["condition"] == condition, ["x", "iqm", *AGGREGATES["iqm"]]]
                .to_numpy(float)
                .T
            )
            if len(x):
                self._curve(panels[""], number, x, iqm, band)
        self._axis_names(panels, self.results.x_label, "IQM over all tasks")
        caption = (
            f"The IQM over all tasks during training{self._bands}, as far as all of a condition's runs go."
        )
        return "aggregate_curves", caption, figure

    def scores(self) -> Drawn:
        height = 0.5 + self.row_height * len(self.conditions) + 0.06 * min(len(self.conditions), 6)
        tasks, limit = self._first(self.tasks, FEW_TASKS)
        figure, panels = self._panels(tasks, height, sharey=True)
        by_panel = dict(iter(self.results.scores.groupby(["task", "condition"])))
        for task, axes in panels.items():
            present = [(row, name) for row, name in enumerate(self.conditions) if (task, name) in by_panel]
            x, y, colours = [], [], []
            for row, name in present:
                values = by_panel[task, name]["score"].dropna()
                x += values.tolist()
                y += (row - 0.15 + 0.12 * np.sin(2.4 * np.arange(len(values)))).tolist()
                colours += [_style(row)["color"]] * len(values)
                if count := self.summary.loc[(task, name), "diverged"]:
                    place = axes.get_yaxis_transform()
                    axes.text(
                        0.01, row - 0.3, f"{count} diverged", transform=place, va="center", fontsize=5.5
                    )
            axes.scatter(x, y, 7, colours, alpha=0.75, linewidths=0, rasterized=len(x) > 2000)
            stats = self.summary.loc[[(task, name) for _, name in present]]
            y_of_mean, (low, high) = [row + 0.2 for row, _ in present], self._interval(stats, task)
            axes.hlines(y_of_mean, low, high, "black", linewidth=0.9)
            axes.plot(stats["mean"], y_of_mean, "D", color="black", markersize=2.5)
            self._rows(axes, self.labels)
        self._axis_names(panels, self.results.metric, "")
        return "final_scores", f"Every final score, above the mean and its 95% interval.{limit}", figure

    def difficulty(self) -> Drawn:
        tasks = self.summary.index.unique("task")
        levels = {task: float(task[4:]) for task in tasks if re.fullmatch(r"ood_\d*\.?\d+", task)}
        if len(levels) < 2:
            return None
        figure, panels = self._panels([""], 2.0, legend=self.labels)
        for number, condition in enumerate(self.conditions):
            ordered = sorted(levels, key=levels.__getitem__)
            rows = self.summary.reindex([(task, condition) for task in ordered])
            x = np.array([levels[task] for task in ordered])
            self._line(panels[""], number, x, rows["mean"].to_numpy(), self._interval(rows))
        panels[""].set_xticks(sorted(levels.values()))
        self._axis_names(panels, "difficulty, out of distribution", self.results.metric)
        return "ood_difficulty", f"Out of distribution: the mean over seeds{self._bands}.", figure

    def chart(self, chart: Chart, count: int) -> Drawn:
        """What ends in no number is a level line."""
        rows, lines = self.summary.reset_index(), dict[str, dict[float, Any]]()
        rows = rows[rows["condition"].isin(self.conditions)]
        prefix = f"{chart.task}/"
        for row in rows[
            rows["task"].str.startswith(prefix) if chart.ways else rows["task"] == chart.task
        ].itertuples():
            name = self.results.label(str(row.condition)) + (
                f", {str(row.task)[len(prefix) :]}" if chart.ways else ""
            )
            match = re.fullmatch(r"(.+) (\d+\.?\d*)", name)
            lines.setdefault(match[1] if match else name, {})[float(match[2]) if match else math.nan] = row
        if not (ticks := sorted({x for points in lines.values() for x in points if not math.isnan(x)})):
            return None
        lines = dict(list(lines.items())[:MOST_CONDITIONS])
        styles, taken = list[dict[str, Any]](), set[int]()
        for points in lines.values():
            # A line has its condition's colour. A second line of one condition has a colour that none has.
            number = self.conditions.index(next(iter(points.values())).condition)
            taken.add(number := max(len(self.conditions) - 1, *taken) + 1 if number in taken else number)
            level = {"linestyle": "--", "marker": ""} if math.isnan(min(points)) else {}
            styles.append(_style(number) | level)
        figure, panels = self._panels(
            [""], 2.0, legend=[textwrap.fill(name, 34) for name in lines], styles=styles
        )
        for number, points in enumerate(lines.values()):
            x, style = sorted(points), styles[number]
            own = pd.DataFrame([points[each] for each in x])
            mean = own["mean"].to_numpy()
            if math.isnan(x[0]):
                panels[""].axhline(mean[0], **style, linewidth=0.8)
            else:
                places = np.searchsorted(ticks, x) + 0.04 * (number - len(lines) / 2)
                panels[""].errorbar(
                    places, mean, np.abs(self._interval(own, chart.task) - mean), **style, elinewidth=0.6
                )
        panels[""].set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks])
        self._axis_names(panels, chart.across, self.results.metric)
        caption = (
            f"On {chart.task}: the mean over seeds, with its 95% interval. Dashed lines are means alone."
        )
        return f"experiment_{count}", caption, figure

    def matrix(self, pairs: pd.DataFrame) -> Drawn:
        pairs = pairs[pairs["a"].isin(self.conditions) & pairs["b"].isin(self.conditions)]
        compared = set(pairs["task"])
        tasks = [task for task in ([ALL] if "tasks" in pairs else self.tasks) if task in compared]
        tasks, limit = self._first(tasks, FEW_TASKS)
        if not tasks:
            return None
        count, place = len(self.conditions), {name: n for n, name in enumerate(self.conditions)}
        height = 0.5 + max(self.row_height, min(0.3, 1.6 / count)) * count
        figure, panels = self._panels(tasks, height, sharey=True, narrowest=0.11 * count)
        if "tasks" in pairs:
            panels[ALL].set_title("across tasks")
        colours = ListedColormap(["#E3D5B8", "#EEEEEE", "#B2ABD2", "#B9C9C3"])  # which no condition has
        for task, axes in panels.items():
            rows = pairs[pairs["task"] == task]
            a, b = rows["a"].map(place).to_numpy(), rows["b"].map(place).to_numpy()
            cells = np.full((count, count), np.nan)
            cells[a, b] = rows["verdict"].map(
                {"lower": 0, "undecided": 1, "higher": 2, "equivalent": 3, "typically equivalent": 3}
            )
            cells[b, a] = np.where(cells[a, b] == 3, 3, 2 - cells[a, b])
            edges = np.arange(count + 1) - 0.5
            axes.pcolormesh(
                edges, edges, cells, cmap=colours, vmin=0, vmax=3, edgecolors="white", linewidth=0.6
            )
            for value, marker in VERDICT_MARKERS.items():
                y, x = np.nonzero(np.equal(cells, value))
                axes.scatter(x, y, 12, "black", marker=marker, linewidths=0)
            self._rows(axes, [f"{label}  {n + 1}" for n, label in enumerate(self.labels)])
            axes.set_xticks(range(count), [str(n + 1) for n in range(count)], fontsize=7 if count < 12 else 5)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        caption = (
            "Each row against each column: significantly higher (triangle up, purple), significantly lower "
            "(triangle down, beige), equivalent or typically so (dot), "
            "undecided (grey) or not tested (blank)."
        )
        return "pairwise", caption + limit, figure

    def aggregates(self, aggregates: pd.DataFrame) -> Drawn:
        height = 0.35 + max(self.row_height, 0.2) * len(self.conditions)
        figure, panels = self._panels([*AGGREGATE_NAMES.values()], height, sharey=True, titled=True)
        rows = aggregates.set_index("condition").reindex(self.conditions)
        y, colours = np.arange(len(rows)), [_style(number)["color"] for number in range(len(rows))]
        for (name, (low, high)), axes in zip(AGGREGATES.items(), panels.values(), strict=True):
            axes.hlines(y, rows[low], rows[high], colours, linewidth=6, alpha=0.6)
            axes.scatter(rows[name], y, 50, colours, marker="|", linewidths=1.5, zorder=3)
            self._rows(axes, self.labels)
        caption = "Scores over all tasks, with 95% stratified bootstrap intervals. A lower gap is better."
        return "aggregate_iqm", caption, figure

    def profiles(self, pooled: pd.DataFrame) -> Drawn:
        figure, panels = self._panels([""], 2.0, legend=self.labels)
        shares = profiles(pooled[pooled["condition"].isin(self.conditions)])
        for number, condition in enumerate(self.conditions):
            own = shares[shares["condition"] == condition]
            panels[""].step(own["threshold"], own["share"], where="post", **_style(number), markevery=25)
        self._axis_names(panels, "score", "share of runs above it")
        return "performance_profiles", "Performance profiles over all tasks.", figure

    @property
    def _bands(self) -> str:
        return (
            ", with its 95% interval"
            if len(self.conditions) <= MOST_BANDS
            else ", with 95% intervals as bars at the end"
        )

    def _curve(self, axes: Axes, number: int, x: Any, middle: Any, band: Any) -> None:
        if x.any():
            self._line(axes, number, x, middle, band)
        else:  # an agent that is not trained
            axes.axhline(middle[0], **_style(number, marker=False))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))

    def _line(self, axes: Axes, number: int, x: Any, middle: Any, band: Any) -> None:
        style, (low, high) = _style(number), band
        axes.plot(x, middle, **style, markevery=max(1, len(x) // 6))
        if len(self.conditions) <= MOST_BANDS:
            axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
        else:
            axes.plot([x[-1]] * 2, [low[-1], high[-1]], color=style["color"], linewidth=0.6)

    def _interval(self, rows: pd.DataFrame, task: str = "") -> Any:
        """The two ends of each mean's, cut to the range of a rate, or of the suite's reference scores."""
        low, high = (0, 1) if self.results.metric == "success" else (-math.inf, math.inf)
        if reference := self.results.references.get(task):  # which a run may pass
            scores = self.results.scores.loc[self.results.scores["task"] == task, "score"]
            low, high = min(reference[0], scores.min()), max(reference[1], scores.max())
        return rows[["ci_low", "ci_high"]].to_numpy(float).T.clip(low, high)

    def _rows(self, axes: Axes, labels: list[str]) -> None:
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_yticks(range(len(labels)), labels)
        else:
            axes.set_yticks([])
        axes.set_ylim(len(labels) - 0.4, -0.6)

    def _panels(
        self,
        tasks: list[str],
        height: float,
        *,
        legend: Sequence[str] = (),
        styles: Sequence[dict[str, Any]] = (),
        sharey: bool = False,
        titled: bool = False,
        narrowest: float = 1.3,
    ) -> tuple[Figure, dict[str, Axes]]:
        """One for each task, `height` inches tall."""
        labels = self.label_width if sharey else 0
        width = COLUMN if len(tasks) == 1 else PAGE
        most = 2 if len(tasks) == 4 else 3 if len(tasks) <= FEW_TASKS else 5
        columns = max(1, min(len(tasks), most, int((width - labels) / max(narrowest, 1.3))))
        rows = math.ceil(len(tasks) / columns)
        legend_columns = max(1, min(len(legend), int(width / (_width(legend) + 0.55))))
        legend_height = math.ceil(len(legend) / legend_columns) * self.row_height
        figure = Figure(
            figsize=(max(width, labels + narrowest + 0.3), rows * height + 0.2 + legend_height),
            dpi=DPI,
            layout="constrained",
        )
        grid = figure.add_gridspec(rows, columns)
        panels = {task: figure.add_subplot(grid[divmod(n, columns)]) for n, task in enumerate(tasks)}
        for task, axes in panels.items():
            if titled or len(self.tasks) > 1:
                axes.set_title(textwrap.fill(task, 32 if most < 5 else 22, max_lines=2))
            axes.xaxis.set_major_locator(MaxNLocator(4 if most < 5 else 2))
            axes.yaxis.set_major_locator(MaxNLocator(5 if most < 5 else 3))
        if legend:
            handles = [Line2D([], [], **style) for style in styles or map(_style, range(len(legend)))]
            figure.legend(
                handles,
                legend,
                loc="outside lower center",
                ncols=legend_columns,
                handlelength=2.8,
                columnspacing=1,
            )
        return figure, panels

    @staticmethod
    def _axis_names(panels: dict[str, Axes], x: str, y: str) -> None:
        for number, axes in enumerate(panels.values()):
            columns = axes.get_subplotspec().get_geometry()[1]  # type: ignore[union-attr]
            axes.set_xlabel(x if number + columns >= len(panels) else "")
            axes.set_ylabel(y if number % columns == 0 else "")


def _width(labels: Sequence[str]) -> float:
    return 0.058 * max((len(line) for label in labels for line in label.splitlines()), default=0)


def _style(number: int, *, marker: bool = True) -> dict[str, Any]:
    lap, colour = divmod(number, len(COLOURS))
    shape = MARKERS[(lap + colour) % len(MARKERS)] if marker else ""
    return {"color": COLOURS[colour], "linestyle": DASHES[lap % len(DASHES)], "marker": shape}


def _across_seeds(points: pd.DataFrame) -> Iterator[Any]:
    """A grid of x, the mean there, and half its interval. Seeds are interpolated, and never extrapolated."""
    x, score = points["x"].to_numpy(float), points["score"].to_numpy(float)
    grid = np.unique(x)
    if len(grid) > MOST_POINTS:
        grid = np.linspace(grid[0], grid[-1], MOST_POINTS)
    ordered = (rows[x[rows].argsort()] for rows in points.groupby("seed").indices.values())
    lines = np.ma.masked_invalid([np.interp(grid, x[rows], score[rows], np.nan, np.nan) for rows in ordered])
    half = half_width(np.ma.filled(lines.std(0, ddof=1), np.nan), lines.count(0))
    return iter([grid, np.ma.filled(lines.mean(0), np.nan), half])
