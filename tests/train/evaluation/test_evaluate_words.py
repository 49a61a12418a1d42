import json

import pytest

import valtiming
from speech import RATE, utterance, write
from tiny import tiny_model
from valtiming.cli import main
from valtiming.formats.tables import read_table, write_table

TEXTS = ("fine", "i have been so very tired and alone")  # by label


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tiny_model("bert", ["words"]).save_pretrained(folder / "words")
    tiny_model(["whisper", "bert"], ["compact", "words"]).save_pretrained(folder / "both")
    return folder


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        assert main(["evaluate", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_typed_corpus_is_scored_beside_its_length(models, model_dir, tmp_path, evaluate, capsys):
    rows = [
        {"dialogue": n // 4, "text": f"{TEXTS[n % 2]} {'abc'[n % 3]}", "label": n % 2, "labelled_by": "rule"}
        for n in range(40)
    ]
    write_table(tmp_path / "chat.csv", rows)
    data, saved = ["--data", tmp_path / "chat.csv", "--split", "all"], tmp_path / "saved.csv"
    outputs = ["--save-predictions", saved, "--report", tmp_path / "r.html", "--with-audio"]
    summary = evaluate("--model", models / "words", models / "both", *data, *outputs)
    assert (summary["utterances"], summary["resampled"]["count"]) == (40, 10)
    assert (summary["against_baseline"]["baseline"], summary["baselines"]["text_length"]["roc_auc"]) == (
        "text_length",
        1,
    )
    assert all(words in " ".join(summary["notes"]) for words in ("typed dialogues", "A rule made all"))
    assert summary["comparison"]["inputs"] is None
    assert evaluate("--predictions", saved)["against_baseline"] == summary["against_baseline"]
    assert "tired" not in saved.read_text() + (tmp_path / "r.html").read_text()
    assert main(["evaluate", "--model", *map(str, [model_dir, *data])]) == 1
    assert "can score no row" in capsys.readouterr().err


def test_a_model_with_both_inputs_answers_from_those_that_a_row_has(models, tmp_path, evaluate):
    clips = [utterance(n) * bool(n) for n in range(12)]  # the first is silent
    rows = [
        {"file_name": str(write(tmp_path / f"{n}.wav", clip)), "text": TEXTS[n % 2] * (n != 1), "label": n % 2}
        for n, clip in enumerate(clips)
    ]
    write_table(tmp_path / "talk.csv", rows)
    options = ["--data", tmp_path / "talk.csv", "--split", "all", "--save-predictions", tmp_path / "saved.csv"]
    summary = evaluate("--model", models / "both", *options)
    assert (summary["utterances"], summary["inputs"]["voice"]["utterances"]) == (12, 10)
    assert evaluate("--predictions", tmp_path / "saved.csv")["inputs"]["words"] == summary["inputs"]["words"]
    detector, saved = valtiming.load(models / "both"), read_table(tmp_path / "saved.csv").rows
    assert (saved[0]["voice_probability"], saved[1]["words_probability"]) == ("", "")
    alone = detector.score(clips[2], RATE), detector.score(text=TEXTS[0])
    assert [float(saved[2][f"{name}_probability"]) for name in ("voice", "words")] == pytest.approx(alone, abs=0.01)
