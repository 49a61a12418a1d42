"""The manuals' code samples, run as they stand."""

import re
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from valtiming.cli import main
from valtiming.inference.store import EXAMPLE, EXAMPLE_TRANSCRIPT, STARTER

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", ["README.md", "README.ja.md", "docs/detection.md", "docs/onnx.md", "docs/words.md"])
def test_python_samples_run_and_print(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    samples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert samples
    for sample in samples:
        exec(sample, {})
        assert re.search(r"0\.\d+", capsys.readouterr().out)


@pytest.mark.parametrize("page", ["README.md", "README.ja.md"])
def test_the_output_on_the_first_screen_is_the_starters(page, capsys):
    assert main(["detect", str(EXAMPLE), "--segments", str(EXAMPLE_TRANSCRIPT)]) == 0
    row = re.compile(r"^ +(\d +[\d.]+ +[\d.]+) +(0\.\d+) +(\S+ +\w+)", re.MULTILINE)
    real = {place: (float(probability), answer) for place, probability, answer in row.findall(capsys.readouterr().out)}
    shown = row.findall((ROOT / page).read_text())
    assert len(shown) == 3
    for place, probability, answer in shown:
        assert real[place] == (pytest.approx(float(probability), abs=0.03), answer)


def test_links_between_pages_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r'(?<!")\]\((?!https?:)([^)#]+)', page.read_text())]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("path", [ROOT / "model_card.md", STARTER / "README.md"])
def test_cards_have_hub_metadata_and_are_frank(path):
    card = ModelCard.load(path)
    assert (card.data.license, card.data.pipeline_tag) == ("cc-by-nc-sa-4.0", "audio-classification")
    text = " ".join(card.text.split())
    assert all(words in text for words in ("stand-in", "spontaneous emotion is unmeasured", "no clinical tool"))


def test_the_starter_is_small():
    sizes = [path.stat().st_size for path in STARTER.iterdir()]
    assert sum(sizes) < 100e6 and max(sizes) < 50e6
