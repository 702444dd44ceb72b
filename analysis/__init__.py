"""From run folders, or other tools' files, to scores, tests and a report.

results = read(["results/aug"])
summarise(results.scores)
compare(results.scores, Testing(baseline="planet-pendulum-none"))
"""

from worldsweep.analysis.options import Contrast, Reading, Testing
from worldsweep.analysis.readers.reading import read
from worldsweep.analysis.reporting.report import write_report
from worldsweep.analysis.results import ReportError, Results
from worldsweep.analysis.stats.across_tasks import compare_across_tasks
from worldsweep.analysis.stats.aggregates import aggregate, aggregate_curves, pool, profiles
from worldsweep.analysis.stats.comparisons import compare
from worldsweep.analysis.stats.summary import summarise

__all__ = [
    "Contrast",
    "Reading",
    "ReportError",
    "Results",
    "Testing",
    "aggregate",
    "aggregate_curves",
    "compare",
    "compare_across_tasks",
    "pool",
    "profiles",
    "read",
    "summarise",
    "write_report",
]
