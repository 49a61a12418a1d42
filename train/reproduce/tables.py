"""The rows' scores as the plain data of tables.json, and that data as Markdown and LaTeX."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from valtiming.train.evaluation.intervals import Test
from valtiming.train.evaluation.predictions_file import Seeds
from valtiming.train.evaluation.report import tables
from valtiming.train.evaluation.report.tables import Cell, Table, markdown_text
from valtiming.train.evaluation.report.wording import percent, systems_table
from valtiming.train.evaluation.summary import System, on_common_rows, score_split
from valtiming.train.reproduce.experiments import Bench
from valtiming.train.reproduce.rows import EXPERIMENTS, PROPOSED, SCORES, TABLES
from valtiming.train.runs.systems import provenance_notes

Results = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """A row's answers on the test rows, or the reason that it has none."""

    seeds: Seeds = field(default_factory=list)
    details: Mapping[str, Any] = field(default_factory=dict)
    reason: str | None = None


def gather(outcomes: Mapping[str, Outcome], bench: Bench) -> Results:
    """Scores are fractions, the paper's too. In each table, the finished rows are tested against the proposed one."""
    recipe, test = bench.recipe, [row for splits in bench.folds for row in splits["test"]]
    on_tesc = recipe.timing.data.corpus == "tesc" and recipe.timing.data.label_column == "label"
    results: Results = {"tables": {}, "baselines": {}}
    results["data"] = {
        **recipe.timing.data.model_dump(include={"corpus", "label_column", "split_by"}),
        **recipe.model_dump(include={"folds", "seed", "seeds"}),
        "utterances": len(test),
        "validate_labels": sum(row.label or 0 for row in test),
        "notes": provenance_notes(test),
    }
    for number, (title, labels) in TABLES.items():
        done = sorted((name for name in labels if outcomes[name].seeds), key=lambda name: name != PROPOSED)
        scores = {}
        if done:
            summary = score_split(on_common_rows([System(name, outcomes[name].seeds) for name in done]))
            scores = dict(zip(done, [summary, *summary.pop("comparisons")], strict=True))
            baselines, results["data"]["resampled"] = summary.pop("baselines"), summary["resampled"]
            results["baselines"] = results["baselines"] or baselines
            summary.pop("comparison", None)
        rows = []
        for name, label in labels.items():
            outcome, tests = outcomes[name], scores.get(name, {}).get("differences") if PROPOSED in done else None
            printed = {key: round(value / 100, 4) for key, value in zip(SCORES, EXPERIMENTS[name][1], strict=True)}
            rows.append(
                {"row": name, "label": label, "model": None, **outcome.details}
                | {"shown_model": _without_folders(outcome.details.get("model") or "")}
                | {"scores": scores.get(name), "reason": outcome.reason, "paper": printed if on_tesc else None}
                | {"against_proposed": tests and {key: _reversed(tests[key]) for key in SCORES}}
            )
        results["tables"][str(number)] = {"title": title, "rows": rows}
    return results


def as_markdown(results: Results) -> str:
    blocks = []
    for number, table in results["tables"].items():
        blocks.append(f"### Table {number}: {table['title']}")
        blocks += [tables.as_markdown(shown)] if (shown := _table(results, number)) else []
        for reason in dict.fromkeys(row["reason"] for row in table["rows"] if row["reason"]):
            labels = "; ".join(row["label"] for row in table["rows"] if row["reason"] == reason)
            blocks.append(markdown_text(f"Not run ({labels}): {' '.join(reason.split())}."))
    return "\n\n".join(blocks) + "\n"


def as_latex(results: Results) -> str:
    blocks = []
    for number, table in results["tables"].items():
        if shown := _table(results, number):
            blocks.append(tables.as_latex(shown._replace(caption=f"{table['title']}. {shown.caption}")))
    return "\n\n".join(blocks) + "\n"


def _table(results: Results, number: str) -> Table | None:
    """The table that `evaluate` prints, with the model that ran and, on TESC, the paper's figures."""
    rows = [row for row in results["tables"][number]["rows"] if row["scores"]]
    if all(row["row"] == PROPOSED and number != "2" for row in rows):  # there is nothing to compare
        return None
    rows.sort(key=lambda row: row["row"] != PROPOSED)
    first, *others = (row["scores"] for row in rows)
    summary = {**first, "comparisons": others, "baselines": results["baselines"] if number == "2" else {}}
    table = systems_table(summary, [row["label"] for row in rows], SCORES)
    more = {"Model": [row["shown_model"] for row in rows]}
    if rows[0]["paper"]:
        more["The paper's"] = [" / ".join(percent(row["paper"][key], 2) for key in SCORES) for row in rows]
    for place, (_, cells) in enumerate(table.rows):
        cells += [Cell(own[place]) if place < len(rows) else Cell() for own in more.values()]
    caption = " ".join([_about(results["data"], first["utterances"]), table.caption, *_notes(rows)])
    return Table(caption, [*table.columns, *more], table.rows)


def _about(data: Mapping[str, Any], utterances: int) -> str:
    voices = "with the same voices in training" if data["split_by"] == "utterance" else f"split by {data['split_by']}"
    return " ".join(
        [f"On {utterances:,} test utterances ({voices}; label column: {data['label_column']}).", *data["notes"]]
    )


def _notes(rows: list[dict[str, Any]]) -> Iterator[str]:
    if rows[0]["paper"]:
        yield "The paper's four figures are for its own models and its own split of TESC."
    for row in rows:
        if row.get("unparseable"):
            asked = row["scores"]["utterances"] * (row["scores"]["runs"] or {}).get("seeds", 1)
            share = f"{row['unparseable']} of {asked}"
            yield f"{row['label']}: {share} replies were unparseable, and count as non-validate."
        if (paper := row["paper"]) and abs((mean := (paper["v_f1"] + paper["nv_f1"]) / 2) - paper["macro_f1"]) > 0.001:
            yield f"{row['label']}: the paper's M-F1 is misprinted; its two F1 scores average {percent(mean)}."


def _reversed(test: Test | None) -> Test | None:
    return test and {**test, "difference": -test["difference"], "interval": [-end for end in test["interval"][::-1]]}


def _without_folders(models: str) -> str:
    """A Hub id stays whole, and a local model keeps only its own name."""

    def shown(model: str) -> str:
        on_hub = re.fullmatch(r"\w[\w.-]*/[\w.:-]+", model) and not Path(model).exists()
        return model if on_hub else Path(model).name

    return "".join(map(shown, re.split(r"(, \d+ layers?| \+ )", models)))
