import json
import re
import shutil

import pytest
from huggingface_hub import ModelCard

import valtiming
from speech import monologue, utterance, write
from valtiming.inference.store import MODEL_PLACEHOLDER
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.card import write_card

TIMING = '"Validate" means that the training corpus labelled such an utterance as calling for validation.'
STAGE = {"rows": {"train": 1234, "validation": 56}, "seed": 7, "validation": {"macro_f1": 0.6789, "roc_auc": None}}


@pytest.fixture
def card(model_dir, tmp_path):
    def make(meaning=TIMING, metrics=None, name="model", **recipe):
        folder = shutil.copytree(model_dir, tmp_path / name, dirs_exist_ok=True)
        config = json.loads((folder / "config.json").read_text()) | {"label_meaning": meaning}
        (folder / "config.json").write_text(json.dumps(config))
        write_card(folder, Recipe(**recipe), metrics or {"timing": STAGE})
        return ModelCard.load(folder / "README.md")

    return make


def test_the_card_holds_its_own_run(card):
    made = card(timing={"data": {"corpus": "tesc"}})
    assert made.data.pipeline_tag == "audio-classification"
    assert made.data.base_model == ["yky-h/japanese-hubert-large"]
    assert "| timing | TESC | 1,234 | 56 | – |" in made.text
    assert "| validation | – | – | – | – | 67.9 | – | – | – |" in made.text
    assert "| emotion | HuBERT | 2 | 32 |" in made.text
    assert "No test split was scored" in made.text
    assert "no clinical tool" in made.text


def test_the_licence_is_the_authors_or_none(card):
    assert card().data.license is None
    assert "stated no licence" in card().text
    made = card(license="cc-by-nc-4.0", card_notes="Recorded by **us**.")
    assert made.data.license == "cc-by-nc-4.0"
    assert "Recorded by **us**." in made.text


@pytest.mark.parametrize(("split_by", "flattered"), [("group", False), ("speaker", False), ("recording", True)])
def test_a_split_that_shares_voices_is_named(card, split_by, flattered):
    assert ("flatters the figures" in card(timing={"data": {"split_by": split_by}}).text) == flattered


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
    metrics = {"timing": STAGE, "distil": STAGE | {"validation": {"macro_f1": 0.123}}}
    student, teacher = (
        card(metrics=metrics, name=name, distil={"enabled": True}).text for name in ("model", "teacher")
    )
    assert "12.3" in student and "67.9" not in student
    assert "67.9" in teacher and "| distil |" not in teacher


def test_the_code_samples_run(card, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("talk.wav", monologue(2))
    write("utterance.wav", utterance(1))
    first, second = re.findall(r"```python\n(.*?)```", card().text.replace(MODEL_PLACEHOLDER, '"model"'), re.DOTALL)
    names = {}
    exec(first + second, names)
    assert names["decision"] == valtiming.load("model").detect("talk.wav")[1]
    assert 0 < names["probability"] < 1
