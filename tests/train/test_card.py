import json
import re
import shutil

import numpy as np
import pytest
from huggingface_hub import ModelCard

import valtiming
from speech import monologue, utterance, write
from tiny import tiny_model
from valtiming.data_builders.schema import Row
from valtiming.inference.store import MODEL_PLACEHOLDER, STARTER
from valtiming.train.evaluation.baselines import fit_baselines
from valtiming.train.evaluation.predictions import Predictions
from valtiming.train.evaluation.summary import System, score_split
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.card import write_card
from valtiming.train.runs.systems import corpus_notes

TIMING = '"Validate" means that the training corpus labelled such an utterance as calling for validation.'
STAGE = {"rows": {"train": 1234, "validation": 56}, "seed": 7}


def rows_of(speakers, maker=None):
    """The longer an utterance, the likelier its label."""
    return [
        Row(f"{name}-{n}.wav", "", seconds=1 + n % 2 + n / 4, speaker=name, label=n % 2, labelled_by=maker)
        for name in speakers
        for n in range(8)
    ]


ROWS = {"train": rows_of("ab", "rule") + rows_of("c", "Tanaka"), "validation": rows_of("vwxyz", "Tanaka")}
BASELINES = fit_baselines(ROWS["validation"], ROWS["train"], listen=False)
ANSWERS = Predictions("", ROWS["validation"], np.random.default_rng(0).random(40), baselines=BASELINES)
SYSTEM = System("This model", [ANSWERS])
SUMMARY = score_split([SYSTEM], notes=corpus_notes(ROWS["train"] + ROWS["validation"], SYSTEM))


@pytest.fixture
def card(model_dir, tmp_path):
    def make(meaning=TIMING, metrics=None, name="model", rows=ROWS, config=None, **recipe):
        folder = shutil.copytree(model_dir, tmp_path / name, dirs_exist_ok=True)
        config = json.loads((model_dir / "config.json").read_text()) | {"label_meaning": meaning, **(config or {})}
        (folder / "config.json").write_text(json.dumps(config))
        write_card(folder, Recipe(**recipe), metrics or {"timing": STAGE}, rows, {"validation": SUMMARY})
        return ModelCard.load(folder / "README.md")

    return make


def test_the_card_holds_its_own_run(card):
    made = card(timing={"data": {"corpus": "tesc"}})
    assert made.data.pipeline_tag == "audio-classification"
    assert made.data.base_model == ["yky-h/japanese-hubert-large"]
    assert "| timing | TESC | 1,234 | 56 | – |" in made.text
    assert "needs transformers 5" in made.text
    assert "| emotion | HuBERT | 2 | 32 |" in made.text
    assert "No test split was scored" in made.text
    assert "no clinical tool" in made.text


def test_scores_have_intervals_and_stand_beside_the_best_trivial_baseline(card):
    text, (low, high) = card().text, SUMMARY["intervals"]["macro_f1"]
    assert f"| {100 * SUMMARY['macro_f1']:.2f} ({100 * low:.0f}-{100 * high:.0f}) |" in text
    assert "resampling 5 speakers" in text
    assert "| Duration only |" in text
    assert "below the best trivial baseline (Duration only)" in text
    assert "the length alone predicts the label" in text
    assert "No whole recording is scored" in text


def test_labels_are_counted_by_maker_and_nobody_is_named(card):
    text = card().text
    assert "- train: 8 by people, 16 by rule\n- validation: 40 by people\n" in text
    assert "Tanaka" not in text


def test_an_emotion_head_comes_with_its_warning(card):
    assert "emotion head" not in card().text
    metrics = {"timing": STAGE | {"emotion_head": {"unweighted_accuracy": 0.612}}}
    text = card(metrics=metrics, config={"emotions": ["anger", "joy"]}).text
    assert all(words in text for words in ("anger, joy", "61.2%", "travel badly to other corpora"))


def test_a_branch_is_said_to_be_what_it_is(card):
    text = card(
        emotion={"enabled": False}, timing={"branches": {"emotion": {"strategy": "frozen"}, "paralinguistic": {}}}
    ).text
    emotion, paralinguistic = re.findall(r"\| HuBERT \|.*", text)
    assert "left frozen. Despite its name, this run gave it no emotion training" in emotion
    assert "trained to predict masked speech units, then fine-tuned" in paralinguistic


def test_the_licence_of_a_teacher_or_a_base_model_is_named(card):
    alone = {"timing": {"enabled": False}, "metrics": {"distil": STAGE}}
    own = card(**alone, distil={"enabled": True, "soft_weight": 0}).text
    assert "`openai/whisper-tiny`, which is under the MIT licence" in own
    assert "distilled" not in own and "carry over" not in own
    taught = card(**alone, distil={"enabled": True, "teacher": str(STARTER)}).text
    assert "It was distilled" in taught and "`cc-by-nc-sa-4.0`, whose terms carry over" in taught


def test_the_licence_is_the_authors_or_none(card):
    assert card().data.license is None
    assert "stated no licence" in card().text
    made = card(license="cc-by-nc-4.0", card_notes="Recorded by **us**.")
    assert made.data.license == "cc-by-nc-4.0"
    assert "Recorded by **us**." in made.text


@pytest.mark.parametrize(("speakers", "flattered"), [("xy", False), ("Ay", True), ([None], True)])
def test_a_split_that_shares_voices_is_named(card, speakers, flattered):
    text = card(rows=ROWS | {"validation": rows_of(speakers)}, timing={"data": {"split_by": "utterance"}}).text
    assert ("flatters the figures" in text) == flattered


def test_no_local_path_is_named(card, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clinic" / "tanaka").mkdir(parents=True)
    branches = {"emotion": {"source": "clinic/tanaka"}, "paralinguistic": {"source": str(tmp_path / "clinic")}}
    made = card(timing={"data": {"dir": str(tmp_path / "clinic" / "tanaka")}, "branches": branches})
    assert not re.search(f"clinic/|tanaka|{tmp_path}", made.content)


@pytest.mark.parametrize(
    ("meaning", "column", "stand_in"),
    [
        (TIMING, "label", False),
        ('"Validate" means what the column "should_validate" marked.', "should_validate", False),
        ('"Validate" means what the column "emotional" marked.', "emotional", True),
        ("It detects emotion, as a stand-in for validation timing.", "label", True),
        ('"Validate" means that the speaker sounded angry.', "label", True),
    ],
)
def test_figures_on_other_labels_are_marked(card, meaning, column, stand_in):
    text = card(meaning, timing={"data": {"label_column": column}}).text
    assert ("not validation-timing accuracy" in text) == stand_in


def test_teacher_and_student_each_get_their_own_figures(card):
    metrics = {"timing": STAGE, "distil": STAGE | {"seed": 123}}
    student, teacher = (
        card(metrics=metrics, name=name, distil={"enabled": True}).text for name in ("model", "teacher")
    )
    assert "seed 123" in student and "| distil |" in student
    assert "seed 7" in teacher and "| distil |" not in teacher


def test_the_code_samples_run(card, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("talk.wav", monologue(2))
    write("utterance.wav", utterance(1))
    first, second = re.findall(r"```python\n(.*?)```", card().text.replace(MODEL_PLACEHOLDER, '"model"'), re.DOTALL)
    names = {}
    exec(first + second, names)
    assert names["decision"] == valtiming.load("model").detect("talk.wav")[1]
    assert 0 < names["probability"] < 1


@pytest.mark.parametrize("kinds", [["bert"], ["whisper", "bert"]], ids=str)
def test_a_card_for_words_says_so_and_its_samples_run(kinds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_model(kinds, ["compact", "words"][-len(kinds) :]).save_pretrained("model")
    rows = ROWS | {"train": [Row(None, "", text="so tired", label=n % 2, labelled_by="rule") for n in range(4)]}
    recipe = Recipe(timing={"encoder": {"frozen_layers": 2}, "branches": {"compact": {}, "words": {}}})
    write_card(tmp_path / "model", recipe, {"timing": STAGE}, rows, {"validation": SUMMARY})
    text = (tmp_path / "model/README.md").read_text()
    assert ("reads the words alone" in text) == (kinds == ["bert"]) and "does not read words" not in text
    assert re.search(r"\| words \| BERT \|.*fine-tuned on the labels", text)
    assert "- train: 4 by rule. 4 of its 4 rows are typed" in text
    write("talk.wav", monologue(2))
    write("utterance.wav", utterance(1))
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", text.replace(MODEL_PLACEHOLDER, '"model"'), re.DOTALL)), names)
    voice = (names["samples"], 16_000) if "samples" in names else ()
    assert names["probability"] == pytest.approx(
        names["detector"].score(*voice, text="My mother died last week."), abs=1e-4
    )
