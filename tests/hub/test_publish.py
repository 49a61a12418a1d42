import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest
from huggingface_hub import HfApi, SpaceCard
from packaging.requirements import Requirement

import valtiming
from speech import DIALOGUE, utterance, write
from tiny import tiny_model
from valtiming.cli import main
from valtiming.hub import publish
from valtiming.inference.store import MODEL_PLACEHOLDER

ROOT = Path(__file__).parents[2]
CODE = {f"{name}_valtiming.py" for name in ("configuration", "encoders", "hearing", "modeling", "pipeline")}
FILES = {"README.md", "config.json", "preprocessor_config.json", "model.safetensors", "model.onnx", *CODE}


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """Staged from a run whose model has no ONNX file, and private files beside it."""
    run = tmp_path_factory.mktemp("run")
    tiny_model("whisper", ["compact"], window_seconds=4.0).save_pretrained(run / "model")
    (run / "model" / "README.md").write_text(f"---\nlicense: mit\n---\nload({MODEL_PLACEHOLDER}) https://a.org/b/c\n")
    write(run / "model" / "tanaka.wav", utterance())
    for name in ("predictions.csv", "notes.json", "extract.py", "tanaka.safetensors.txt"):
        (run / "model" / name).write_text("tanaka")
    folder = tmp_path_factory.mktemp("staged")
    assert main(["publish", "me/mine", "--model", str(run), "--dry-run", "--keep", str(folder)]) == 0
    return folder


@pytest.fixture
def hub(monkeypatch):
    """The Hub client, holding each call to the real one's signature."""
    api = create_autospec(HfApi, instance=True)
    api.create_repo.return_value = "address"
    api.repo_info.return_value = SimpleNamespace(private=True)
    api.upload_folder.side_effect = lambda folder_path, **_: setattr(api, "sent", set(os.listdir(folder_path)))
    monkeypatch.setattr(publish, "HfApi", lambda: api)
    return api


def command(model, *options):
    return main(["publish", "me/mine", "--model", str(model), *map(str, options)])


def test_only_the_model_is_staged_and_it_loads(staged):
    assert set(os.listdir(staged)) == FILES
    assert 'load("me/mine")' in (staged / "README.md").read_text()
    assert valtiming.load(staged).backend == "onnx"
    for file in staged.iterdir():
        for private in ("tanaka", staged.parent, ROOT, sys.prefix):
            assert str(private).encode() not in file.read_bytes(), file


def test_a_dry_run_lists_and_sends_nothing(staged, hub, capsys):
    assert command(staged, "--dry-run") == 0
    assert {line.split()[-1] for line in capsys.readouterr().out.splitlines()} == FILES
    assert not hub.method_calls


@pytest.mark.parametrize("public", [False, True])
def test_private_unless_asked(staged, hub, capsys, public):
    hub.repo_info.return_value.private = not public
    assert command(staged, *["--public"] * public) == 0
    assert hub.create_repo.call_args.kwargs["private"] is not public
    assert hub.sent == FILES
    assert capsys.readouterr().out == "address\n"


def test_a_public_repository_is_not_filled_unasked(staged, hub, capsys):
    hub.repo_info.return_value.private = False
    assert command(staged) == 1
    assert "exists and is public" in capsys.readouterr().err
    hub.upload_folder.assert_not_called()


def test_a_failed_upload_is_one_message(staged, hub, capsys):
    hub.create_repo.side_effect = RuntimeError("401")
    assert command(staged) == 1
    assert "hf auth login" in capsys.readouterr().err


@pytest.mark.parametrize("path", ["/home/aiko/clinic", r"C:\Users\aiko\clinic", "~/clinic/a.wav", str(DIALOGUE)])
def test_a_local_path_in_the_card_stops_it(staged, hub, tmp_path, capsys, path):
    model = shutil.copytree(staged, tmp_path / "model")
    (model / "README.md").write_text(f"# Mine\nTrained on `{path}`.\n")
    assert command(model) == 1
    assert f"README.md:2: holds the local path {path}" in capsys.readouterr().err
    assert not hub.method_calls


@pytest.mark.parametrize("repo_id", ["mine", "a/b/c", "me/my model"])
def test_a_bad_id_is_refused(hub, repo_id):
    assert main(["publish", repo_id]) == 1
    assert not hub.method_calls


def test_the_staged_space_runs_on_its_own_code(staged, hub, tmp_path):
    assert command(staged, "--space", "--keep", tmp_path) == 0
    assert hub.create_repo.call_args.kwargs["space_sdk"] == "gradio"
    assert hub.upload_folder.call_args.kwargs["repo_type"] == "space"
    assert hub.sent == {"LICENSE", "README.md", "app.py", "requirements.txt", "model", "valtiming"}
    script = """
import sys, app, valtiming.space.page as page
from valtiming.inference.output import FORMATS
from valtiming.space.analysis import EXAMPLE, Settings, analyse, as_file
detector = app.valtiming.load("model")
page.Page(detector, Settings())
found = analyse(detector, Settings(), EXAMPLE)
[as_file(found, found.decisions, format) for format in FORMATS]
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("valtiming")))
"""
    used = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    assert used.stdout and all(file.startswith(str(tmp_path)) for file in used.stdout.split())


def test_the_spaces_requirements_are_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "space" / "requirements.txt").read_text().splitlines()
    assert set(lines) <= {
        *project["dependencies"],
        *project["optional-dependencies"]["demo"],
        *project["optional-dependencies"]["train"],
    }
    card = SpaceCard.load(ROOT / "space" / "README.md").data
    assert (card.sdk, card.app_file) == ("gradio", "app.py")
    assert card.sdk_version in Requirement(project["optional-dependencies"]["demo"][0]).specifier
    assert len(card.short_description) <= 60  # the Hub's limit
