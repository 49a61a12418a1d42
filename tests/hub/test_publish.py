import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, create_autospec

import pytest
from huggingface_hub import HfApi, SpaceCard
from huggingface_hub.errors import HfHubHTTPError
from packaging.requirements import Requirement

import valtiming
from speech import DIALOGUE, utterance, write
from tiny import tiny_model
from valtiming.cli import main
from valtiming.hub import publish
from valtiming.inference.store import MODEL_PLACEHOLDER
from valtiming.runtime import onnx_session

ROOT = Path(__file__).parents[2]
CODE = {path.name for path in ROOT.glob("*_valtiming.py")}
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


@pytest.mark.parametrize("status", [401, 402])
def test_the_hubs_own_answer_is_passed_on(staged, hub, capsys, status):
    response = Mock(status_code=status, headers={})
    hub.create_repo.side_effect = HfHubHTTPError("Client Error", response=response, server_message="Its own words.")
    assert command(staged) == 1
    message = capsys.readouterr().err
    assert f"the Hub answered {status}: Its own words." in message
    assert "online" not in message
    assert ("hf auth login" in message) == (status == 401)


def test_the_onnx_file_is_staged_with_the_edited_threshold(staged, tmp_path):
    model = shutil.copytree(staged, tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"threshold": 0.123}))
    assert command(model, "--dry-run", "--keep", tmp_path / "out") == 0
    before, after = (
        onnx_session(folder / "model.onnx", 1).get_modelmeta().custom_metadata_map
        for folder in (model, tmp_path / "out")
    )
    assert after == before | {"threshold": "0.123"} != before
    assert valtiming.load(tmp_path / "out").backend == "onnx"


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


# Starts the Space as the Hub does, but where only its requirements, and what they need, can be imported.
VISIT = """
import json, runpy, sys, urllib.request
from importlib.machinery import PathFinder
from importlib.metadata import packages_distributions, requires
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

wanted, allowed = open("requirements.txt").read().splitlines(), {"valtiming"}
while wanted:
    need = Requirement(wanted.pop())
    if canonicalize_name(need.name) not in allowed and (not need.marker or need.marker.evaluate({"extra": ""})):
        allowed.add(canonicalize_name(need.name))
        wanted += requires(need.name) or []
absent = {name for name, owners in packages_distributions().items() if not allowed & {*map(canonicalize_name, owners)}}
assert "torch" in absent
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)

from pathlib import Path
import httpx
from gradio_client import Client, handle_file
from valtiming.space import server

def visit(detector, host):
    with server.running(detector, server.Settings()) as address:
        def get(route, body=None):
            request = urllib.request.Request(address + route, body, {"content-type": "application/json"})
            return urllib.request.urlopen(request).read()
        assert b"page/main.js" in get("") and get("page/main.js") and get("page/page.css")
        files = {"audio": ("a.opus", get("dialogue-ja.opus")), "transcript": ("a.csv", get("dialogue-ja.csv"))}
        result = json.loads(httpx.post(address + "analyse", files=files, timeout=300).text.splitlines()[0])
        result |= {"tab": "recording", "name": "a.opus", "threshold": 0.5}
        assert all(result["texts"]) and b"vt-document" in get("card")
        client = Client(address, verbose=False, analytics_enabled=False, download_files=False)
        cues = {"a.srt": "1\\n00:00:01,000 --> 00:00:02,000\\nHi", "a.vtt": "WEBVTT\\n\\n00:01.000 --> 00:02.000\\nHi"}
        for name, text in cues.items():
            Path(name).write_text(text)
            answer = client.predict(handle_file("valtiming/dialogue-ja.opus"), handle_file(name), api_name="/detect")
            assert [row["text"] for row in answer["decisions"]] == ["Hi"]
        import openpyxl  # for a transcript in a workbook
        for format in ("csv", "jsonl", "textgrid", "eaf", "audacity", "table"):
            assert b"validate" in get(f"download?format={format}", json.dumps(result).encode())

server.serve = visit
runpy.run_path("app.py", run_name="__main__")
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("valtiming")))
"""


def test_the_staged_space_runs_on_its_own_files_without_torch(staged, hub, tmp_path):
    assert command(staged, "--space", "--keep", tmp_path) == 0
    assert hub.create_repo.call_args.kwargs["space_sdk"] == "gradio"
    assert hub.upload_folder.call_args.kwargs["repo_type"] == "space"
    assert hub.sent == {"LICENSE", "README.md", "app.py", "requirements.txt", "model", "valtiming"}
    assert SpaceCard.load(tmp_path / "README.md").data.license == "mit"
    used = subprocess.run([sys.executable, "-c", VISIT], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    assert used.stdout and all(file.startswith(str(tmp_path)) for file in used.stdout.split())


def test_the_starters_space_declares_the_weights_licence(tmp_path):
    assert main(["publish", "me/mine", "--space", "--dry-run", "--keep", str(tmp_path)]) == 0
    card = SpaceCard.load(tmp_path / "README.md").data
    assert (card.license, card.sdk, card.python_version) == ("cc-by-nc-sa-4.0", "gradio", "3.11")


def test_a_model_with_no_onnx_file_or_card_gets_a_cpu_torch_and_no_licence(staged, tmp_path, monkeypatch):
    model = shutil.copytree(staged, tmp_path / "model", ignore=shutil.ignore_patterns("*.onnx", "README.md"))
    monkeypatch.setattr(publish, "export", Mock(side_effect=publish.DisagreementError("it disagrees")))
    assert command(model, "--space", "--dry-run", "--keep", tmp_path / "out") == 0
    pinned = (ROOT / "constraints.txt").read_text().splitlines()
    lines = (tmp_path / "out" / "requirements.txt").read_text().splitlines()
    assert next(line for line in lines if "+cpu" in line).split("+")[0] in pinned
    assert "license" not in SpaceCard.load(tmp_path / "out" / "README.md").data.to_dict()


def test_the_spaces_requirements_are_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    plain, torch = ((ROOT / "space" / f"requirements{name}.txt").read_text().splitlines() for name in ("", "-torch"))
    assert set(plain) <= {*project["dependencies"], *extras["demo"]}
    assert {line for line in torch if ">=" in line} <= set(extras["train"])
    card = SpaceCard.load(ROOT / "space" / "README.md").data
    assert (card.sdk, card.app_file) == ("gradio", "app.py")
    assert card.sdk_version in Requirement(extras["demo"][0]).specifier
    assert len(card.short_description) <= 60  # the Hub's limit
