"""The results as Markdown and as LaTeX. Both are set from the same cells."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from valtiming.train.evaluation import metrics, trivial
from valtiming.train.evaluation.report.wording import p_value, percent, percent_range
from valtiming.train.reproduce.results import Results
from valtiming.train.reproduce.rows import SCORES

_HEADER = ["Row", "Model that ran", *(name for key in SCORES for name in (metrics.TITLES[key], "paper")), "p"]
_TEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
}


class _Table(NamedTuple):
    number: str
    title: str
    lines: list[list[str]]
    notes: list[str]


def as_markdown(results: Results) -> str:
    blocks = [_markdown(_preamble(results))]
    for table in _tables(results):
        lines = [_HEADER, ["---"] * 2 + ["--:"] * (len(_HEADER) - 2), *table.lines]
        blocks += [
            f"### Table {table.number}: {table.title}",
            "\n".join(f"| {' | '.join(map(_markdown, line))} |" for line in lines),
        ]
        blocks.append("\n".join(f"- {_markdown(note)}" for note in table.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(results: Results) -> str:
    blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in _tables(results):
        header, *lines = (" & ".join(map(_latex, line)) + r" \\" for line in [_HEADER, *table.lines])
        caption = f"{table.title} (the paper's Table {table.number}). {_preamble(results)}"
        block = [
            r"\begin{table*}",
            rf"\caption{{{_latex(caption)}}}",
            rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{ll{'r' * (len(_HEADER) - 2)}}}",
            *(r"\toprule", header, r"\midrule", *lines, r"\bottomrule"),
            r"\end{tabular}}",
            *(rf"\par{{\footnotesize {_latex(note)}}}" for note in table.notes),
            r"\end{table*}",
        ]
        blocks.append("\n".join(block))
    return "\n\n".join(blocks) + "\n"


def _preamble(results: Results) -> str:
    data = results["data"]
    pooled = f" pooled from {data['folds']} folds" if data["folds"] else ""
    voices = "with the same voices in training" if data["split_by"] == "utterance" else f"split by {data['split_by']}"
    same_task = data["corpus"] == "tesc" and data["label_column"] == "label"
    return (
        f"Scores in % on {data['utterances']:,} test utterances{pooled} ({voices}; {data['validate_labels']:,} marked "
        f"in the column {data['label_column']}), seed {data['seed']}. Parentheses hold 95% intervals from resampling "
        f"{data['resampled']['count']:,} {data['resampled']['unit']}; p is the paired test of M-F1 against the "
        "proposed row. The paper's figures are for its own models and its own split of TESC"
        f"{'' if same_task else ', so they cannot be compared with these'}."
    )


def _tables(results: Results) -> Iterator[_Table]:
    for number, table in results["tables"].items():
        lines = [_line(row["label"], row) for row in table["rows"]]
        if number == "2":
            lines += [_line(trivial.TITLES[name], {"scores": scores}) for name, scores in results["baselines"].items()]
        yield _Table(number, table["title"], lines, list(_notes(table["rows"])))


def _line(label: str, row: dict[str, Any]) -> list[str]:
    scores, test = row["scores"], (row.get("against_proposed") or {}).get("macro_f1")
    cells = [label, row.get("model") or ("" if scores else "not run")]
    for key in SCORES:
        interval = percent_range(scores["intervals"][key]) if scores else ""
        cells.append(percent(scores[key], 2) + f" ({interval})" * bool(interval) if scores else "")
        cells.append(percent(row["paper"][key], 2) if "paper" in row else "")
    return [*cells, p_value(test["p_value"]) if test else ""]


def _notes(rows: list[dict[str, Any]]) -> Iterator[str]:
    for reason in dict.fromkeys(row["reason"] for row in rows if row["reason"]):
        labels = "; ".join(row["label"] for row in rows if row["reason"] == reason)
        yield f"Not run ({labels}): {' '.join(reason.split())}."
    for row in rows:
        if row.get("unparseable") is not None:
            counted = ", and count as non-validate" * bool(row["unparseable"])
            share = f"{row['unparseable']} of {row['scores']['utterances']}"
            yield f"{row['label']}: {share} replies were unparseable{counted}."
        mean = (row["paper"]["v_f1"] + row["paper"]["nv_f1"]) / 2
        if abs(mean - row["paper"]["macro_f1"]) > 0.001:
            yield f"{row['label']}: the paper's M-F1 is misprinted; its two F1 scores average {percent(mean)}."


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<|&$]|\b_|_\b)", r"\\\1", text)


def _latex(text: str) -> str:
    return "".join(_TEX.get(letter, letter) for letter in text).replace("--", "-{}-")
