"""Putting a model, or the demo, on the Hub. Only files on a list are staged, and only what is staged is uploaded."""

import logging
import os
import re
from importlib.metadata import distribution
from pathlib import Path

from huggingface_hub import HfApi, ModelCard, SpaceCard
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import HFValidationError, validate_repo_id

from valtiming.errors import ValTimingError
from valtiming.hub.export import MODEL_PARTS, ONNX_FILES, PACKAGE, DisagreementError, copy_files, copy_model, export
from valtiming.inference import store
from valtiming.inference.detector import load
from valtiming.inference.store import CARD_FILE, EXAMPLE, MODEL_PLACEHOLDER

_SPACE_FILES = ("app.py", "README.md", "requirements.txt")
_SPACE_CODE = (
    *("*.py", f"{EXAMPLE.stem}.*", "audio/*.py", "audio/silero/*", "formats/**/*.py", "inference/*.py"),
    *("space/*.py", "space/*.yaml", "space/*.jinja", "space/static/*"),
)
_LICENCE_KEYS = ("license", "license_name", "license_link")
_PATH = re.compile(r"(?<![\w:/.<)\]-])(?:~|\b[A-Za-z]:)?(?:[/\\]+[\w.-]+){2,}")
_PRIVATE_ROOT = re.compile(r"~|[A-Za-z]:|/(?:home|Users|root|mnt|media|scratch|tmp|Volumes)/")

logger = logging.getLogger(__name__)


def check_repo_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise ValTimingError(f"{repo_id!r} is not a Hub id: {error}") from error
    if "/" not in repo_id:
        raise ValTimingError(f"name the owner too: OWNER/{repo_id}")


def stage_model(model: store.ModelName, folder: Path, repo_id: str | None = None) -> None:
    """Fill `folder` with the model as its users will get it, with current ONNX files, and try it out."""
    source = store.find_model(model)
    store.read_config(source)
    copy_model(source, folder)
    card = folder / CARD_FILE
    if not card.exists():
        logger.warning("%s has no %s, so the Hub will show no model card.", source, CARD_FILE)
    elif repo_id:
        card.write_bytes(card.read_bytes().replace(MODEL_PLACEHOLDER.encode(), f'"{repo_id}"'.encode()))
    for file in (
        card,
        *(folder / name for name in ("config.json", "preprocessor_config.json", "tokenizer_config.json")),
    ):
        if file.exists():
            _check_text(file, source / file.name)
    try:
        export(folder, folder)
    except DisagreementError as error:
        for name in ONNX_FILES:
            (folder / name).unlink(missing_ok=True)
        logger.warning("%s, so the model is published without ONNX.", error)
    detector = load(folder)
    if detector.hears_voice:
        detector.detect(EXAMPLE)


def stage_space(model: store.ModelName, folder: Path) -> None:
    """Fill `folder` with a Space that needs no `valtiming` from a registry: the app, its code and its model."""
    bundled = folder / "valtiming" / "starter" if model is None else folder / "model"
    stage_model(model, bundled)
    copy_files(PACKAGE / "space", _SPACE_FILES, folder)
    copy_files(PACKAGE, _SPACE_CODE, folder / "valtiming")
    if licence := distribution("valtiming").read_text("licenses/LICENSE"):
        (folder / "LICENSE").write_text(licence, encoding="utf-8")
    _declare_licence(bundled / CARD_FILE, folder / CARD_FILE)
    if not any(bundled.glob("*.onnx")):
        with (folder / "requirements.txt").open("ab") as requirements:
            requirements.write((PACKAGE / "space" / "requirements-torch.txt").read_bytes())


def upload(folder: Path, repo_id: str, *, space: bool = False, public: bool = False) -> str:
    """Upload a staged folder, and return its address. A repository that exists keeps its visibility."""
    api, kind = HfApi(), "space" if space else "model"
    try:
        address = api.create_repo(
            repo_id, repo_type=kind, private=not public, exist_ok=True, space_sdk="gradio" if space else None
        )
        private = api.repo_info(repo_id, repo_type=kind).private
        if not private and not public:
            raise ValTimingError(f"{repo_id} exists and is public; pass --public to upload to it, or choose another id")
        if private and public:
            logger.warning("%s stays private: opening it would open its history too. See its settings page.", repo_id)
        api.upload_folder(
            repo_id=repo_id,
            repo_type=kind,
            folder_path=folder,
            commit_message="Publish with valtiming",
            # Or parts of an earlier model would load.
            delete_patterns=["valtiming/*", "model/*"] if space else list(MODEL_PARTS),
        )
    except ValTimingError:
        raise
    except HfHubHTTPError as error:
        status = error.response.status_code
        advice = " (log in with `hf auth login`)" if status == 401 else ""
        raise ValTimingError(
            f"{repo_id}: the Hub answered {status}: {error.server_message or error}{advice}"
        ) from error
    except Exception as error:  # the Hub client passes on its HTTP library's errors as well as its own
        raise ValTimingError(
            f"{repo_id}: the upload failed. Are you online, and logged in with `hf auth login`? ({error})"
        ) from error
    return str(address)


def _declare_licence(model_card: Path, space_card: Path) -> None:
    """A Space holds its model's weights, so it declares their licence, or none if their card states none."""
    stated = ModelCard(model_card.read_text("utf-8", "replace")).data.to_dict() if model_card.exists() else {}
    card = SpaceCard.load(space_card)
    for key in _LICENCE_KEYS:
        card.data[key] = stated.get(key)
    card.save(space_card)


def _check_text(file: Path, original: Path) -> None:
    text = file.read_text(encoding="utf-8", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        for path in _PATH.findall(line.replace("file://", " ")):
            if _PRIVATE_ROOT.match(path) or os.path.exists(os.path.dirname(path)):
                raise ValTimingError(f"{original}:{number}: holds the local path {path}; remove it to publish")
    if file.name == CARD_FILE:
        try:
            ModelCard(text)
        except Exception as error:  # YAML's errors, and the Hub client's
            raise ValTimingError(f"{original}: the metadata at its top is not valid ({error})") from error
