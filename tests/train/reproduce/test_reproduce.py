import gc
import json
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import BertConfig, BertModel, BertTokenizer

from chat_server import chat_server
from tiny_runs import altered, quick
from valtiming.cli import main
from valtiming.data_builders.schema import Row
from valtiming.train.evaluation.predictions import Predictions
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.reproduce.experiments import Baselines, Bench
from valtiming.train.reproduce.rows import EXPERIMENTS, TABLES, select
from valtiming.train.reproduce.tables import Outcome, as_latex, as_markdown, gather
from valtiming.train.runs import run as training

TEXTS = ("it is tuesday", "i feel awful")  # by label


@pytest.fixture(scope="module", autouse=True)
def cheap_collections():
    """Training collects garbage after each stage, which would otherwise walk every imported module."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text_&_model")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *" ".join(TEXTS).split()]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def table(corpus_dir, tmp_path_factory):
    target = tmp_path_factory.mktemp("transcribed") / "labels.csv"
    return altered(corpus_dir, target, lambda row: {**row, "text": TEXTS[int(row["label"])]})


@pytest.fixture
def reproduce(backbone_dir, table, tmp_path):
    def run(rows, *more, status=0):
        arguments = ["paper", "--output", tmp_path, "--rows", rows, *quick(backbone_dir, table), *more]
        assert main(["reproduce", *map(str, arguments)]) == status
        tables = json.loads((tmp_path / "tables.json").read_text())["tables"]
        return {row["row"]: row for table in tables.values() for row in table["rows"]}

    return run


@pytest.fixture
def trained(monkeypatch):
    """Each stage as it starts to train: (its run's folder, its name)."""
    stages, train = [], training._train_stage

    def spy(recipe, folder, step, cache):
        stages.append((folder.path, step.name))
        train(recipe, folder, step, cache)

    monkeypatch.setattr(training, "_train_stage", spy)
    return stages


def test_the_tables_have_the_papers_rows_and_share_the_proposed_one():
    assert [len(rows) for _, rows in TABLES.values()] == [9, 3, 4, 6]
    assert len({experiment for experiment, _ in EXPERIMENTS.values()}) == len(select()) == 19
    assert select(["bert"], [3]) == ["bert", "proposed", "paralinguistic", "emotion"]


def test_speech_rows_share_their_stages_and_resume(reproduce, trained, backbone_dir, tmp_path, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("valtiming.train.timing.add_lora", interrupt)
        first = reproduce("hubert,proposed,gated,frozen-emotion,lora-emotion", status=130)
    assert first["lora-emotion"]["scores"] is None
    assert [name for _, name in trained] == ["timing", "emotion", "paralinguistic", *["timing"] * 4]
    trained.clear()
    (tmp_path / "tables.tex").write_text("mine")
    rows = reproduce("proposed,lora-emotion", "trainer.logging_steps=3")
    assert (tmp_path / "tables.tex").read_text() == "mine"
    assert "not reached yet" not in (tmp_path / "tables.md").read_text()
    assert not [path for path in tmp_path.rglob("*") if path.is_symlink()]  # which take special rights on Windows
    assert trained == [(tmp_path / "rows/lora-emotion/run", "timing")]
    assert rows["gated"] == first["gated"]
    assert rows["gated"]["against_proposed"]["macro_f1"]["difference"] == pytest.approx(
        rows["gated"]["scores"]["macro_f1"] - rows["proposed"]["scores"]["macro_f1"]
    )
    assert (rows["hubert"]["model"], rows["mha"]["reason"]) == (str(backbone_dir), "not selected")
    assert json.loads((tmp_path / "rows/gated/run/model/config.json").read_text())["fusion"] == "gated"

    weights = load_file(tmp_path / "rows/frozen-emotion/run/model/model.safetensors")
    for branch, kept in (("emotion", True), ("paralinguistic", False)):
        key = "encoder.layers.1.attention.q_proj.weight"
        start = load_file(tmp_path / "stages" / branch / "encoder/model.safetensors")[key]
        assert torch.equal(weights[f"branches.{branch}.encoder.model.{key}"], start) is kept

    reproduce("proposed", "--overwrite")
    assert "tabular" in (tmp_path / "tables.tex").read_text()
    assert reproduce("proposed", "seed=1", status=1) == rows
    assert "other settings or data" in capsys.readouterr().err


def test_language_rows_name_what_ran_and_say_why_others_did_not(reproduce, bert, tmp_path, capsys):
    with chat_server(lambda question: "yes" if "awful" in question else "Well") as (url, _):
        rows = reproduce(
            "bert,modernbert,llama-0,llama-3,gpt-0",
            *("--bert", bert, "--modernbert", tmp_path / "absent", "--llama-url", url, "--llama-model", "stub"),
        )
    assert [rows["llama-3"][key] for key in ("model", "unparseable")] == ["stub", 4]
    assert rows["llama-3"]["scores"]["macro_f1"] == 1
    assert rows["bert"]["model"] == str(bert)
    assert (rows["gpt-0"]["scores"], rows["gpt-0"]["reason"]) == (None, "no endpoint was named (--gpt-url)")
    assert "not a model folder" in rows["modernbert"]["reason"]
    markdown, latex = ((tmp_path / name).read_text() for name in ("tables.md", "tables.tex"))
    assert capsys.readouterr().out == markdown
    assert "Not run (GPT, zero-shot): no endpoint" in markdown
    assert not re.search(f"(?i)not run|GPT|{bert.parent.name}|{tmp_path.name[:12]}", latex.replace("\\", ""))
    assert "39.96" not in markdown + latex  # the paper's figure for BERT, on another corpus
    results = json.loads((tmp_path / "tables.json").read_text())
    assert as_latex(results) == latex
    assert "4 of 8 replies were unparseable" in markdown
    assert r"text\_\&\_model" in latex

    assert reproduce("bert")["llama-3"] == rows["llama-3"]  # with the server gone
    reproduce("bert", "--bert", "another", status=1)
    assert "not another" in capsys.readouterr().err


def test_rows_that_lack_transcripts_or_a_stage_are_not_filled_in(reproduce, corpus_dir):
    rows = reproduce("bert,proposed", f"data.dir={corpus_dir}", "emotion.enabled=false", status=1)
    assert "no transcript" in rows["bert"]["reason"]
    assert "emotion.enabled=true" in rows["proposed"]["reason"]
    assert not any(row["scores"] for row in rows.values())


def test_folds_test_each_utterance_once_with_stages_of_their_own(reproduce, trained, tmp_path):
    scores = reproduce("emotion", "folds=3")["emotion"]["scores"]
    assert (scores["utterances"], scores["resampled"]) == (40, {"unit": "speakers", "count": 5})
    assert [path for path, name in trained if name == "emotion"] == [tmp_path / f"stages/fold-{n}" for n in range(3)]


def test_seeds_get_the_test_that_evaluate_gives(reproduce, tmp_path, capsys):
    rows = reproduce("hubert,proposed", "seeds=[1,2]")
    assert rows["hubert"]["scores"]["runs"]["count"] == 2
    assert "±" in capsys.readouterr().out
    tables = [str(tmp_path / "rows" / name / "predictions.csv") for name in ("proposed", "hubert")]
    assert main(["evaluate", "--json", "--predictions", *tables]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["comparison"]["differences"] == rows["hubert"]["scores"]["differences"]
    assert summary["baselines"] == json.loads((tmp_path / "tables.json").read_text())["baselines"]


def test_the_papers_figures_stand_beside_tesc(tmp_path):
    rows = [Row(None, str(n), label=n % 2, text="a") for n in range(8)]
    outcomes = dict.fromkeys(EXPERIMENTS, Outcome()) | {"xlsr": Outcome([Predictions("", rows, np.ones(8))])}
    bench = Bench(load_recipe("paper", []), tmp_path, [{"train": rows, "test": rows}], Baselines())
    markdown = as_markdown(gather(outcomes, bench))
    assert "37.04 / 47.62 / 52.17 / 48.89" in markdown and "misprinted" in markdown


def test_an_llm_must_be_named(tmp_path, capsys):
    with chat_server(str) as (url, requests):
        assert main(["reproduce", "paper", "--output", str(tmp_path), "--gpt-url", url]) == 1
    assert "--gpt-model is missing" in capsys.readouterr().err and not requests
