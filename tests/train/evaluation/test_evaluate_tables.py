import json
import subprocess
import sys

import numpy as np
import pytest

from valtiming.cli import main

ROWS = [(f"u{n}", f"s{n % 6}", int(n % 5 < 2), round((n * 37 % 60) / 100 + 0.35 * (n % 5 < 2), 2)) for n in range(60)]


def table(path, rows=ROWS, header="id,speaker,label,probability"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return str(path)


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        assert main(["evaluate", "--json", "--predictions", *map(str, arguments)]) == 0
        return {**json.loads(capsys.readouterr().out), "name": None}

    return run


def test_a_table_is_scored_without_torch(tmp_path):
    code = "import sys; from valtiming.cli import main; main(sys.argv[1:]); "
    code += "assert not {'torch', 'datasets'} & {*sys.modules}"
    command = [sys.executable, "-c", code, "evaluate", "--predictions", table(tmp_path / "a.csv")]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "60 utterances, 24 labelled validate" in printed
    assert "resampling 6 speakers" in printed
    assert "Always validate" in printed


def test_a_table_as_a_spreadsheet_saves_it(tmp_path, evaluate):
    lines = [
        f"{speaker.upper() if n > 30 else speaker};{['no', 'Yes'][label]};{probability * 100:.1f}%".replace(".", ",")
        for n, (_, speaker, label, probability) in enumerate(ROWS)
    ]
    (tmp_path / "b.csv").write_text("\r\n".join(["\ufeffMy results", "", "Speaker;Label;Probability", *lines, ";;"]))
    assert evaluate(tmp_path / "b.csv") == evaluate(table(tmp_path / "a.csv"))


def test_saved_predictions_keep_their_threshold(tmp_path, evaluate):
    first = evaluate(table(tmp_path / "a.csv"), "--threshold", 0.7, "--save-predictions", tmp_path / "saved.csv")
    assert first["threshold"] == 0.7
    assert evaluate(tmp_path / "saved.csv") == first != evaluate(tmp_path / "a.csv")


@pytest.mark.parametrize(("option", "name"), [("--save-predictions", "saved.csv"), ("--report", "r.html")])
def test_an_earlier_output_is_replaced_only_if_asked(tmp_path, evaluate, option, name):
    (tmp_path / name).write_text("mine")
    assert main(["evaluate", "--predictions", table(tmp_path / "a.csv"), option, str(tmp_path / name)]) == 1
    assert (tmp_path / name).read_text() == "mine"
    evaluate(tmp_path / "a.csv", option, tmp_path / name, "--overwrite")
    assert "s3" in (tmp_path / name).read_text()


@pytest.mark.parametrize("known_by", ["channel", "role"])
def test_knowing_who_speaks_is_no_achievement(tmp_path, evaluate, known_by):
    sides = [(n // 40, n % 2, int(n % 2 == 0 and n % 10 < 6)) for n in range(400)]
    rows = [
        (f"{pair}-{side}", pair, side, label, 1 - side)
        if known_by == "channel"
        else ("ab"[side], "", "", label, 1 - side)
        for pair, side, label in sides
    ]
    summary = evaluate(table(tmp_path / "a.csv", rows, "speaker,pair,channel,label,probability"))
    assert summary["macro_f1"] > 0.75
    assert summary["against_baseline"]["baseline"] == "who_speaks"
    assert summary["against_baseline"]["macro_f1"]["difference"] == 0


def test_only_the_test_rows_of_a_table_with_splits_are_scored(tmp_path, evaluate):
    rows = [(*row, "test" if n < 20 else "train") for n, row in enumerate(ROWS)]
    path = table(tmp_path / "a.csv", rows, "id,speaker,label,probability,split")
    assert [evaluate(path)["utterances"], evaluate(path, "--split", "all")["utterances"]] == [20, 60]


def test_folds_are_pooled(tmp_path, evaluate):
    folds = table(tmp_path / "0.csv", ROWS[:25]), table(tmp_path / "1.csv", ROWS[25:])
    pooled, each = evaluate(*folds, "--save-predictions", tmp_path / "saved.csv"), list(map(evaluate, folds))
    for key in ("macro_f1", "roc_auc", "intervals", "counts"):
        assert pooled[key] == evaluate(table(tmp_path / "a.csv"))[key]
    assert pooled["runs"]["mean"]["roc_auc"] == pytest.approx(np.mean([fold["roc_auc"] for fold in each]))
    assert evaluate(tmp_path / "saved.csv") == pooled


def test_compared_tables_are_paired_by_id(tmp_path, evaluate):
    summary = evaluate(table(tmp_path / "a.csv"), "--compare", table(tmp_path / "b.csv", ROWS[::-1]))
    assert summary["comparison"]["differences"]["roc_auc"] == {
        "difference": 0,
        "interval": pytest.approx([0, 0], abs=1e-9),
        "p_value": 1,
        "uncorrected_p_value": 1,
    }


def system(folder, name, skill, seed=0):
    """A table whose probabilities know the label with this skill, in its own order."""
    rng = np.random.default_rng([seed, *name.encode()])
    rows = [(*ROWS[n][:3], 1 / (1 + np.exp(rng.normal() - skill * (ROWS[n][2] - 0.5)))) for n in rng.permutation(60)]
    return table(folder / f"{name}-{seed}.csv", rows)


def test_any_number_of_systems_get_their_mean_deviation_and_a_corrected_test(tmp_path, evaluate):
    skills = {"plain": 0, "same": 0, "better": 5}
    paths = {name: [system(tmp_path, name, skill, seed) for seed in range(3)] for name, skill in skills.items()}
    summary = evaluate(*(f"{name}={path}" for name in paths for path in paths[name]))
    alone = [evaluate(path)["roc_auc"] for path in paths["better"]]
    same, better = summary["comparisons"]
    assert (better["name"], better["utterances"], better["roc_auc"]) == ("better", 60, pytest.approx(np.mean(alone)))
    assert better["runs"]["deviation"]["roc_auc"] == pytest.approx(np.std(alone, ddof=1))
    test = better["differences"]["roc_auc"]
    assert test["p_value"] == 2 * test["uncorrected_p_value"] < 0.05 < same["differences"]["roc_auc"]["p_value"]
    assert [other["name"] for other in evaluate(*paths["same"])["comparisons"]] == paths["same"][1:]  # with no name


def test_each_corpus_gets_a_column_in_every_format(tmp_path, evaluate, capsys):
    given = [
        f"{name}@{corpus}={system(tmp_path, name + corpus, skill, seed)}"
        for name, skill in (("old", 0), ("new_50%", 5))
        for corpus in ("calls", "talks")
        for seed in range(2)
    ]
    summary = evaluate(*given, "--save-predictions", tmp_path / "old.csv")
    tests = [corpus["comparison"]["differences"]["macro_f1"] for corpus in summary["corpora"].values()]
    assert min(test["p_value"] for test in tests) == 2 * min(test["uncorrected_p_value"] for test in tests)
    runs = summary["corpora"]["talks"]["comparison"]["runs"]
    cell = f"{100 * runs['mean']['macro_f1']:.2f} ± {100 * runs['deviation']['macro_f1']:.2f}"
    for form, header, row in (
        ("text", "talks", cell),
        ("markdown", "| System | calls | p | talks | p |", f"| {cell} |"),
        ("latex", r"System & calls & p & talks & p \\", cell.replace("±", r"$\pm$")),
    ):
        assert main(["evaluate", "--predictions", str(tmp_path / "old.csv"), *given[4:], "--format", form]) == 0
        printed = capsys.readouterr().out
        assert header in printed and row in printed and str(tmp_path) not in printed
    assert "\nold & " in printed and r"new\_50\% & " in printed


def test_the_voice_the_words_and_both_are_scored_where_a_row_has_both(tmp_path, evaluate, capsys):
    rows = [(n, n % 4 == 3, n % 4 == 3, "" if n < 20 else n % 2, n // 2 % 2) for n in range(100)]
    rows = [[cell if cell == "" else int(cell) for cell in row] for row in rows]
    path = table(tmp_path / "a.csv", rows, "id,label,probability,voice_probability,words_probability")
    inputs = evaluate(path)["inputs"]
    assert (inputs["both"]["utterances"], inputs["both"]["roc_auc"]) == (80, 1)
    for name in ("voice", "words"):
        test = inputs[name]["differences"]["roc_auc"]
        assert (inputs[name]["v_precision"], test["difference"]) == pytest.approx((0.5, 1 / 6))
        assert test["p_value"] < 0.01
    assert main(["evaluate", "--predictions", path]) == 0
    assert "Words alone" in capsys.readouterr().out


@pytest.mark.parametrize("rows", [[(1, 0.9)], [(0, 0.1), (0, 0.9)], [(1, 1), (1, 0)]], ids=str)
def test_one_class_has_no_roc_auc_and_still_gets_a_report(tmp_path, evaluate, rows):
    summary = evaluate(table(tmp_path / "a.csv", rows, "label,probability"), "--report", tmp_path / "r.html")
    assert summary["roc_auc"] is None
    assert "ROC-AUC is undefined" in (tmp_path / "r.html").read_text()


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path, evaluate):
    rows = [(name, speaker + "<script>", *rest) for name, speaker, *rest in ROWS]
    counts = evaluate(table(tmp_path / "a.csv", rows), "--report", tmp_path / "r.html")["counts"]
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "s3&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:image/svg') == 2
    assert f"{counts['fn']}<small>missed" in page
    surest_false = max((probability, n) for n, (*_, label, probability) in enumerate(ROWS) if not label)[1]
    assert f"a.csv:{surest_false + 2} " in page.split("False validations")[1].split("</tr>")[1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([*ROWS[:2], ("x", "s", 1, 1.2)], [], "a.csv:4: the probability must be a number from 0 to 1, not '1.2'"),
        ([("x", "s", 1, "nan")], [], "a.csv:2: the probability must be"),
        ([("x", "s", 2, 0.5)], [], "a.csv:2: unknown label '2'"),
        ([("x", "s", "", 0.5)], [], "a.csv:2: no label"),
        ([], [], "a.csv: no rows"),
        (ROWS[1:], ["b.csv"], "needs the same utterances"),
        (ROWS[1:], ["b=a.csv", "b=b.csv"], "b: its tables answer some utterances more often"),
        (ROWS, ["b@other=b.csv"], "b has no answers on"),
        (ROWS, ["b=b.csv", "--save-predictions", "b.csv", "--overwrite"], "is an input"),
        (ROWS[1:], ["--compare", "b.csv"], "needs the same utterances"),
        ([("x", *ROWS[0][1:]), *ROWS[1:]], ["--compare", "b.csv"], "a.csv:2: b.csv does not have"),
        ([("u0", "s0", 0, 0.5), *ROWS[1:]], ["--compare", "b.csv"], "differ in their label"),
        (ROWS, ["--save-predictions", "a.csv"], "is an input"),
        (ROWS, ["--save-predictions", "b.csv"], "add --overwrite"),
        (ROWS, ["--save-predictions", "a.csv", "--overwrite"], "is an input"),
        (ROWS, ["--report", "b.csv"], "end in .html"),
        (ROWS, ["--data", "."], "--data goes with --model"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, monkeypatch, capsys, rows, options, message):
    monkeypatch.chdir(tmp_path)
    table(tmp_path / "a.csv", rows), table(tmp_path / "b.csv")
    before = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    assert main(["evaluate", "--predictions", "a.csv", *options]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before
