import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures import table, write_run

from worldsweep.analysis import ReportError, Results, Testing, read, write_report
from worldsweep.analysis.reporting.documents import latex

AWKWARD = ["a_b&c%", "<b>x</b>", "=1+1", "größe", "[x] $\\input{y}$ ^~#|", "模型 α\x1b[31m"]  # noqa: RUF001
OUT = Path("out")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    scores = table(**{name: 3.0 * n + np.arange(6) for n, name in enumerate(AWKWARD)})
    write_report(Results(pd.concat([scores.assign(task=task) for task in ("_t&1", "@t2", "t3")])), folder)
    return folder


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.sources = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.add(data)


def test_names_stay_text_in_the_page_which_stands_alone(awkward):
    page = Page((awkward / "index.html").read_text())
    assert set(AWKWARD) <= page.texts
    assert "b" not in page.tags
    assert len(page.sources) == 4
    assert all(source.startswith("data:image/png") for source in page.sources)


def test_names_stay_text_in_markdown_and_spreadsheets(awkward):
    text = (awkward / "report.md").read_text()
    assert "<b>" not in text
    assert "\x1b" not in text
    assert "\\#\\|" in text
    for name in ("scores", "summary", "comparisons", "aggregate"):
        cells = pd.read_csv(awkward / f"{name}.csv", dtype=str).stack().dropna()
        assert not cells.str.startswith(("=", "@")).any()
    assert read([awkward / "scores.csv"]).scores["condition"].unique().tolist() == AWKWARD


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile_alone_and_in_a_paper(awkward):
    shutil.copy(awkward / "tables.tex", ".")
    every_letter = " ".join(latex(chr(code)) for code in [*range(1, 0x450), *range(0x2010, 0x2270)])
    Path("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}"
        rf"\begin{{document}}\input{{tables}} {every_letter}\typeout{{THE END}}\end{{document}}"
    )
    for name in ("tables", "paper"):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name], capture_output=True
        )
        assert done.returncode == 0, done.stdout[-800:]
    assert b"THE END" in done.stdout
    for family in ("15 primary", "45 secondary"):
        assert f"Holm's correction over {family} comparisons" in Path("tables.tex").read_text()


def study():
    for seed in range(5):
        for augment, shift in [("none", 0), ("mirror", 50), ("translate", 1)]:
            tasks = ["train", "ood_0.25", "ood_0.35", "train/noplan"]
            write_run("s", augment, seed, shift + seed, tasks=tasks)
    write_run("s", "translate", 5, 0, state="failed")
    return read(["s"])


def files():
    return {str(path.relative_to(OUT)): path.read_bytes() for path in OUT.rglob("*.*")}


def test_the_findings_and_files_of_a_study_are_the_same_each_time():
    results, testing = study(), Testing(baseline="none")
    found = write_report(results, OUT, testing).findings
    assert (
        "augment=mirror scores 50.0 higher than augment=none (95% interval 47.7 to 52.3"
        in found["Differences that hold"][0]
    )
    assert len(found["Differences that hold"]) == 3
    assert "seeds each would decide it" in found["Undecided, which does not mean the same"][0]
    assert found["Left out of the scores"][0] == "planet-translate/seed5 failed at step 200: it broke."
    first = files()
    figures = [
        "learning_curves",
        "final_scores",
        "ood_difficulty",
        "pairwise",
        "aggregate_iqm",
        "performance_profiles",
    ]
    assert {f"figures/{name}.{kind}" for name in figures for kind in ("png", "pdf")} < first.keys()
    assert first["scores.csv"].startswith(b"condition,task,seed,score")
    assert first["summary.csv"].startswith(b"condition,task,n,mean,sd,iqm,ci_low,ci_high")
    assert first["comparisons.csv"].startswith(b"task,a,b,test,statistic,p,p_adjusted")
    write_report(read(["s"]), OUT, testing)
    assert files() == first


@pytest.mark.parametrize(
    ("scores", "labels", "sentence"),
    [
        ({"a": 0, "b": 50}, [], "b scores higher than a."),
        ({"k=a": 50, "k=b": 0}, ["k=a=λ=1", "k=b=B"], "λ=1 scores higher than B."),
        ({"a": 0, "b": 1}, [], "No difference is shown, which does not mean that there is none."),
        (
            {"a": 0, "b": 50, "c": 1},
            [],
            "b scores higher than a, c; in all, 2 of the 3 comparisons show a difference.",
        ),
        ({"a": 0}, [], "These scores allow no comparison."),
    ],
)
def test_the_page_opens_with_the_answer_and_a_figure(scores, labels, sentence):
    write_report(
        Results(table(**{name: np.arange(5) + own for name, own in scores.items()})), OUT, labels=labels
    )
    assert f'</h1>\n<p class="answer">{sentence}</p>\n<figure' in (OUT / "index.html").read_text()


@pytest.mark.parametrize(
    ("label", "message"),
    [("a", "OLD=NEW"), ("a=", "OLD=NEW"), ("c=C", "'c' is none"), ("a=b", "two conditions 'b'")],
)
def test_a_label_must_name_one_condition(label, message):
    with pytest.raises(ReportError, match=message):
        write_report(Results(table(a=[1, 2], b=[2, 4])), OUT, labels=[label])


def test_episodes_as_the_sample_come_with_a_warning():
    found = write_report(Results(table(a=[1, 2], b=[2, 4])), OUT, unit="episode").findings
    assert "not the methods" in found["Keep in mind"][0]


@pytest.mark.parametrize(
    "scores", [table(a=[1.0]), table(a=[0, 0], b=[0, 0]), table(a=[np.nan] * 2, b=[np.nan] * 2)]
)
def test_a_report_with_nothing_to_test_says_why(scores):
    assert write_report(Results(scores.assign(diverged=scores["score"].isna())), OUT).findings[
        "Could not be tested"
    ]


def test_a_report_overwrites_and_removes_only_what_it_wrote():
    two, one = Results(table(a=[1, 2], b=[2, 4])), Results(table(a=[1, 2]))
    OUT.mkdir()
    (OUT / "summary.csv").write_text("mine")
    with pytest.raises(ReportError, match=r"summary\.csv"):
        write_report(two, OUT)
    assert not (OUT / "index.html").exists()

    (OUT / "summary.csv").rename(OUT / "mine.csv")
    write_report(two, OUT)
    write_report(one, OUT)
    assert not (OUT / "figures/pairwise.png").exists()
    assert (OUT / "mine.csv").read_text() == "mine"

    (OUT / "tables.tex").write_text("edited")
    before = files()
    with pytest.raises(ReportError, match=r"tables\.tex"):
        write_report(two, OUT)
    assert files() == before
