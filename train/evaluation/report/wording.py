"""What `score_split` returns, as the tables and sentences that the terminal, the card and the report all show."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from valtiming.train.evaluation import baselines
from valtiming.train.evaluation.intervals import MIN_CLUSTERS, Interval, Test
from valtiming.train.evaluation.metrics import TITLES
from valtiming.train.evaluation.report.tables import FORMATS, Cell, Table, markdown_text
from valtiming.train.evaluation.summary import Summary

MAIN_SCORES = ("v_precision", "v_f1", "nv_f1", "macro_f1", "roc_auc")
EVENT_TITLES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "false_per_minute": "False a minute"}
NO_VALUE = "n/a"
_INPUT_TITLES = {"both": "Voice and words", "voice": "Voice alone", "words": "Words alone"}
# The ends of a path that every run or corpus has, and so tell none apart.
_USUAL_ENDING = re.compile(r"([/\\](model|timing|distil|predictions(-test|-validation)?|metadata))*(\.[a-z]{3,5})?$")


def report(corpora: Mapping[str, Summary], form: str = "text") -> str:
    """The tables and, except in LaTeX, the findings. Several corpora get a column each."""
    (_, summary), *others = corpora.items()
    tables = [corpora_table(corpora)] if others else score_tables(summary)
    blocks = list(map(FORMATS[form], tables))
    if form == "latex":
        return "\n\n".join(blocks)
    said = [f"- {markdown_text(line)}" if form == "markdown" else line for line in corpora_findings(corpora)]
    return "\n\n".join(filter(None, [*([] if others else [headline(summary)]), *blocks, "\n".join(said)]))


def score_tables(summary: Summary) -> list[Table]:
    systems, tested = _systems(summary), summary["score"]
    names, main = system_names(summary), [key for key in TITLES if key in (*MAIN_SCORES, tested)]
    tables = [systems_table(summary, names, main if systems[1:] or summary["runs"] else list(TITLES))]
    for name, system in zip(names, systems, strict=True):
        if inputs := system["inputs"]:
            view = {**inputs["both"], "comparisons": [inputs["voice"], inputs["words"]], "baselines": {}}
            table = systems_table({**view, "score": tested}, list(_INPUT_TITLES.values()), main)
            rows = f"{view['utterances']:,} utterances that have both"
            tables.append(table._replace(caption=f"{name or 'The model'} by input, on the {rows}. {table.caption}"))
    if heard := [(name, one["events"]) for name, one in zip(names, systems, strict=True) if one["events"]]:
        events = heard[0][1]
        caption = (
            f"Whole recordings ({events['recordings']}, {events['minutes']:.1f} labelled minutes), from the voice "
            f"alone: validations within {events['tolerance']} s of a label, in %, {_resampled(events)}."
        )
        cells = [(name, [score_cell(own, key) for key in EVENT_TITLES]) for name, own in heard]
        tables.append(Table(caption, list(EVENT_TITLES.values()), cells))
    return tables


def systems_table(summary: Summary, names: Sequence[str], keys: Sequence[str]) -> Table:
    """A row for each system, with its test against the first, and then the baselines."""
    systems, tested = _systems(summary), summary["score"]
    rows = [(name, [score_cell(system, key) for key in keys]) for name, system in zip(names, systems, strict=True)]
    for name, scores in summary["baselines"].items():
        if not systems[1:] or name not in ("never", "random") or name == summary["against_baseline"]["baseline"]:
            rows.append((baselines.TITLES[name], [score_cell(scores, key) for key in keys]))
    columns = [TITLES[key] for key in keys]
    if systems[1:]:
        columns += ["Difference", "p"]
        tests = [_test_cells(system["differences"][tested]) for system in systems[1:]]
        for number, (_, cells) in enumerate(rows):
            cells += tests[number - 1] if 0 < number < len(systems) else [Cell(), Cell()]
    return Table(_caption([summary], names[0]), columns, rows)


def corpora_table(corpora: Mapping[str, Summary]) -> Table:
    first = next(iter(corpora.values()))
    names, key = system_names(first), first["score"]
    columns, rows = [], [(name, list[Cell]()) for name in [*names, "Best baseline"]]
    for corpus, summary in zip(short_names(list(corpora)), corpora.values(), strict=True):
        columns += [corpus, "p"] if names[1:] else [corpus]
        best = summary["baselines"][summary["against_baseline"]["baseline"]]
        for (_, cells), scores in zip(rows, [*_systems(summary), best], strict=True):
            cells.append(score_cell(scores, key))
            if names[1:]:
                cells.append(_test_cells(scores["differences"][key])[1] if "differences" in scores else Cell())
    return Table(f"{TITLES[key]} on each corpus. {_caption(list(corpora.values()), names[0])}", columns, rows)


def headline(summary: Summary) -> str:
    counts, threshold = summary["counts"], summary["threshold"]
    rule = "the threshold varies" if threshold is None else f"the threshold is {threshold:.3g}"
    return f"{summary['utterances']:,} utterances, {round(counts['tp'] + counts['fn']):,} labelled validate; {rule}."


def findings(summary: Summary) -> Iterator[str]:
    key, against, names = summary["score"], summary["against_baseline"], system_names(summary)
    subject = f"{names[0]}: {TITLES[key]}" if names[1:] else TITLES[key]
    if summary["runs"] and summary[key] is not None:
        how = "With the folds pooled" if _has_folds(summary) else "Over the runs"
        yield f"{how}, {subject} is {score_cell({**summary, 'runs': None}, key)}."
    rivals = [(f"the best trivial baseline ({baselines.TITLES[against['baseline']]})", against)]
    rivals += [(name, other["differences"]) for name, other in zip(names[1:], summary["comparisons"], strict=True)]
    for name, tests in rivals:
        if test := tests[key]:
            side = "below" if test["difference"] < 0 else "above"
            weight = "more than noise explains" if test["p_value"] < 0.05 else "within the noise"
            p = p_value(test["p_value"])
            if test["p_value"] < 0.05 and tests is not against and not any(map(_has_seeds, _systems(summary))):
                weight = "more than the test rows explain, but may be the luck of one seed"
            yield (
                f"{subject} is {100 * abs(test['difference']):.1f} points {side} {name}, "
                f"which is {weight} (p {p.replace('<', '< ') if '<' in p else f'= {p}'})."
            )
    if summary["roc_auc"] is None:
        yield "All labels are the same, so ROC-AUC is undefined and M-F1 cannot pass 50."
    if summary["resampled"]["unit"] == "utterances":
        yield f"Fewer than {MIN_CLUSTERS} speakers are named, so the intervals leave out how speakers differ."
    yield from summary["notes"]


def corpora_findings(corpora: Mapping[str, Summary]) -> list[str]:
    names = [f"{name}: " for name in short_names(list(corpora))] if len(corpora) > 1 else [""]
    return [name + line for name, summary in zip(names, corpora.values(), strict=True) for line in findings(summary)]


def system_names(summary: Summary) -> list[str]:
    return short_names([system["name"] for system in _systems(summary)])


def short_names(paths: Sequence[str]) -> list[str]:
    """The last telling part of each path, or the last two where one is not enough. A table gets passed around."""
    parts = [PurePath(_USUAL_ENDING.sub("", path.rstrip("/\\")) or path).parts or (path,) for path in paths]
    for depth in (1, 2):
        if len(set(names := ["/".join(own[-depth:]) for own in parts])) == len(names):
            return names
    return [f"{own[-1]} ({number})" for number, own in enumerate(parts, 1)]


def score_cell(scores: Summary, key: str) -> Cell:
    """The mean and deviation over several runs; for one, its score and interval."""
    value, interval, runs = scores[key], scores["intervals"][key], scores.get("runs")
    if key == "false_per_minute":
        return Cell(f"{value:.2f}", f"{interval[0]:.2f}-{interval[1]:.2f}" if interval else "")
    if runs and runs["deviation"][key] is not None:
        return Cell(f"{percent(runs['mean'][key], 2)} ± {percent(runs['deviation'][key], 2)}")
    return Cell(percent(value, 2), _percent_range(interval))


def percent(value: float | None, digits: int = 1) -> str:
    return NO_VALUE if value is None else f"{100 * value:.{digits}f}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _caption(summaries: Sequence[Summary], first: str) -> str:
    systems = [system for summary in summaries for system in _systems(summary)]
    counts = sorted({system["runs"]["count"] for system in systems if system["runs"]})
    ways = {_resampled(summary) for summary in summaries}
    sentences = [f"In %, {ways.pop() if len(ways) == 1 else 'with 95% intervals'}."]
    if counts:
        sentences.append(f"± is the standard deviation over {' or '.join(map(str, counts))} runs (seeds or folds).")
    if tests := len(systems) - len(summaries):
        seeded = any(map(_has_seeds, systems))
        allowed = [
            "the test rows",
            *(["the seeds"] if seeded else []),
            *([f"{tests} comparisons"] if tests > 1 else []),
        ]
        sentences.append(
            f"p tests the difference in {TITLES[summaries[0]['score']]} from {first}"
            f"{', with folds pooled,' if any(map(_has_folds, systems)) else ''} and allows for {' and '.join(allowed)}."
        )
        if not seeded:
            sentences.append("With one seed each, it compares these models and not their recipes.")
    return " ".join(sentences)


def _test_cells(test: Test | None) -> list[Cell]:
    """The system minus the first, where the test holds the reverse."""
    if not test:
        return [Cell(NO_VALUE), Cell(NO_VALUE)]
    interval = ", ".join(f"{0 - 100 * end:+.0f}" for end in reversed(test["interval"]))
    return [Cell(f"{0 - 100 * test['difference']:+.2f}", interval), Cell(p_value(test["p_value"]))]


def _percent_range(interval: Interval | None) -> str:
    """Empty for a score that no resample moves."""
    return f"{100 * interval[0]:.0f}-{100 * interval[1]:.0f}" if interval and interval[1] - interval[0] > 1e-9 else ""


def _resampled(scores: Summary) -> str:
    count, unit = scores["resampled"]["count"], scores["resampled"]["unit"]
    if count < MIN_CLUSTERS:
        return f"with too few {unit} for intervals"
    return f"with 95% intervals from resampling {count:,} {unit}"


def _has_seeds(scores: Summary) -> bool:
    return bool(scores["runs"]) and scores["runs"]["seeds"] > 1


def _has_folds(scores: Summary) -> bool:
    return bool(scores["runs"]) and scores["runs"]["count"] > scores["runs"]["seeds"]


def _systems(summary: Summary) -> list[Summary]:
    return [summary, *summary["comparisons"]]
