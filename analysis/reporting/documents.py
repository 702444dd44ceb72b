"""A report as HTML, Markdown, LaTeX and CSV. In each, a user's text stays text."""

import base64
import re
import unicodedata
from functools import lru_cache
from typing import Any

import jinja2
import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

# What pdflatex can set without further packages: Latin, Greek, and some punctuation and signs.
SETTABLE = re.compile(r"[ -~¡-žΑ-Ωα-ω–—‘’“”†…−≤≥]")  # noqa: RUF001
NEEDS_PACKAGE = frozenset("ĦħĸĿŀŉŦŧ\u03a2")


def printable(text: object) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


@lru_cache(4096, typed=True)
def latex(text: object) -> str:
    letters = (
        letter if SETTABLE.match(letter) and letter not in NEEDS_PACKAGE else f"[U+{ord(letter):04X}]"
        for letter in unicodedata.normalize("NFC", printable(text))
    )
    escaped = unicode_to_latex("".join(letters), replacement_latex_protection="braces-all")
    return re.sub(r"([-,`'])(?=[-,`'])|([!?])(?=`)", r"\g<0>{}", escaped)  # no ligatures


def latex_number(text: str) -> str:
    return re.sub(r"(?<!e)-(?=\d)", "$-$", latex(text))


def markdown(text: object) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$!#]", r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    table = table.copy()
    for column in table.columns.intersection(["condition", "label", "task", "seed", "episode", "a", "b"]):
        text = table[column].astype(str)
        formula = text.str.match(r"\s*[-+=@]") & pd.to_numeric(text, errors="coerce").isna()
        table[column] = text.mask(formula, "'" + text)
    return table.to_csv(index=False, lineterminator="\n").encode()


def render(name: str, **values: Any) -> bytes:
    """Fill in the template for the file `name`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("worldsweep.analysis.reporting", "."),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        comment_start_string="{##",
    )
    environment.filters |= {
        "latex": latex,
        "latex_number": latex_number,
        "markdown": markdown,
        "base64": lambda content: base64.b64encode(content).decode(),
    }
    return environment.get_template(f"{name}.jinja").render(values).encode()
