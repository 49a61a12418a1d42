"""A summary as cells and sentences, which the terminal and the HTML report both show."""

from collections.abc import Iterator
from typing import NamedTuple

from valtiming.train.evaluation import metrics, trivial
from valtiming.train.evaluation.intervals import MIN_CLUSTERS, Interval
from valtiming.train.evaluation.summary import Summary

EVENT_TITLES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "false_per_minute": "False a minute"}
NO_VALUE = "n/a"
_NAME_WIDTH = 16


class Cell(NamedTuple):
    value: str
    interval: str = ""


class Table(NamedTuple):
    caption: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]


def score_tables(summary: Summary) -> Iterator[Table]:
    systems = [summary, *([summary["comparison"]] if "comparison" in summary else [])]
    named = [(system["name"], system) for system in systems]
    named += [(trivial.TITLES[name], scores) for name, scores in summary["baselines"].items()]
    columns = list(metrics.TITLES.values())
    yield Table(
        f"In %, {_resampled(summary)}",
        columns,
        [(name, [_cell(scores, key) for key in metrics.TITLES]) for name, scores in named],
    )
    if "comparison" in summary:
        tests = [summary["comparison"]["differences"][key] for key in metrics.TITLES]
        yield Table(
            f"Paired test: {summary['name']} minus {summary['comparison']['name']}, in points",
            columns,
            [
                ("Difference", [_difference(test) for test in tests]),
                ("p", [Cell(p_value(test["p_value"]) if test else NO_VALUE) for test in tests]),
            ],
        )
    if events := summary.get("events"):
        yield Table(
            f"Whole recordings ({events['recordings']}, {events['minutes']:.1f} labelled minutes): validations within "
            f"{events['tolerance']} s of a label, in %, {_resampled(events)}",
            list(EVENT_TITLES.values()),
            [(system["name"], [_cell(system["events"], key) for key in EVENT_TITLES]) for system in systems],
        )


def headline(summary: Summary) -> str:
    counts, threshold = summary["counts"], summary["threshold"]
    rule = "each row has its own threshold" if threshold is None else f"the threshold is {threshold:.3g}"
    return f"{summary['utterances']:,} utterances, {counts['tp'] + counts['fn']:,} labelled validate; {rule}."


def findings(summary: Summary) -> Iterator[str]:
    against = summary["against_baseline"]
    if against["macro_f1"]:
        yield _verdict(against["macro_f1"], f"the best trivial baseline ({trivial.TITLES[against['baseline']]})")
    if (other := summary.get("comparison")) and other["differences"]["macro_f1"]:
        yield _verdict(other["differences"]["macro_f1"], other["name"])
    if summary["roc_auc"] is None:
        yield "All labels are the same, so ROC-AUC is undefined and M-F1 cannot pass 50."
    if summary["resampled"]["unit"] == "utterances":
        yield f"Fewer than {MIN_CLUSTERS} speakers are named, so the intervals leave out how speakers differ."
    yield from summary.get("notes", ())


def percent(value: float | None, digits: int = 1) -> str:
    return NO_VALUE if value is None else f"{100 * value:.{digits}f}"


def percent_range(interval: Interval | None) -> str:
    """Empty for a score that no resample moves."""
    return f"{100 * interval[0]:.0f}-{100 * interval[1]:.0f}" if interval and interval[1] - interval[0] > 1e-9 else ""


def as_text(summary: Summary) -> str:
    blocks = [headline(summary), *map(_text_table, score_tables(summary)), "\n".join(findings(summary))]
    return "\n\n".join(block for block in blocks if block)


def _text_table(table: Table) -> str:
    lines = [("", table.columns)]
    for name, cells in table.rows:
        if len(name) > _NAME_WIDTH or not name.isascii():  # beside its cells, it would push them out of line
            lines.append((name, []))
            name = ""
        lines.append((name, [cell.value for cell in cells]))
        if any(cell.interval for cell in cells):
            lines.append(("", [f"[{cell.interval}]" if cell.interval else "" for cell in cells]))
    width = max(len(text) for _, texts in lines for text in texts) + 1
    body = [name.ljust(_NAME_WIDTH) + "".join(text.rjust(width) for text in texts) for name, texts in lines]
    return "\n".join([table.caption, *map(str.rstrip, body)])


def _cell(scores: Summary, key: str) -> Cell:
    value, interval = scores[key], scores["intervals"][key]
    if key == "false_per_minute":
        return Cell(f"{value:.2f}", f"{interval[0]:.2f}-{interval[1]:.2f}" if interval else "")
    return Cell(percent(value, 2), percent_range(interval))


def _difference(test: Summary | None) -> Cell:
    if not test:
        return Cell(NO_VALUE)
    return Cell(f"{100 * test['difference']:+.2f}", ",".join(f"{100 * end:+.0f}" for end in test["interval"]))


def _verdict(test: Summary, other: str) -> str:
    side = "below" if test["difference"] < 0 else "above"
    weight = "more than sampling noise explains" if test["p_value"] < 0.05 else "within the sampling noise"
    p = p_value(test["p_value"])
    return (
        f"M-F1 is {100 * abs(test['difference']):.1f} points {side} {other}, "
        f"which is {weight} (p {p.replace('<', '< ') if '<' in p else f'= {p}'})."
    )


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _resampled(scores: Summary) -> str:
    count, unit = scores["resampled"]["count"], scores["resampled"]["unit"]
    if count < MIN_CLUSTERS:
        return f"with too few {unit} for intervals"
    return f"with 95% intervals from resampling {count:,} {unit}"
