"""A Hub-ready folder: weights, remote code, card, and an ONNX file that has been checked against them."""

import json
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from valtiming.audio.decoding import AudioPath
from valtiming.audio.samples import Samples
from valtiming.audio.segments import read_segments
from valtiming.audio.utterances import find_utterances
from valtiming.errors import ValTimingError
from valtiming.files import replacing
from valtiming.hearing_valtiming import Hearing
from valtiming.inference import store
from valtiming.inference.backends import Backend, Clip, TorchBackend, load_torch_model, onnx_backend
from valtiming.inference.hearing import heard_part
from valtiming.inference.store import EXAMPLE
from valtiming.runtime import onnx_session

MEAN_TOLERANCE, WORST_TOLERANCE = 0.03, 0.15  # in probability
MAX_OFFSET = 0.5  # in log-odds; more than this is no rounding error
_METADATA = ("threshold", "emotions", "window_seconds", "trim", "block_samples")  # for those who have only this file

logger = logging.getLogger(__name__)


def export(
    model: store.ModelName, folder: str | os.PathLike[str], audio: Sequence[AudioPath] = (), half: bool = False
) -> Path:
    """Write `model` to `folder`, which must be new, empty, or the model's own (which then only gains the ONNX file).

    Args:
        audio: Recordings on which ONNX must agree with torch; by default, the built-in synthetic dialogue.
        half: Store the weights in fp16. They still load as fp32.
    """
    from valtiming.quiet import quiet_transformers

    source, folder = store.find_model(model), Path(folder)
    store.read_config(source)
    in_place = folder.exists() and folder.samefile(source) and not half
    if not in_place and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValTimingError(f"{folder} is not empty; export to a new folder")
    clips = [clip for path in audio or [EXAMPLE] for _, clip in read_segments(path, find_utterances(path))]
    if not clips:
        raise ValTimingError(f"{', '.join(map(str, audio))}: no speech to check the export on")
    if in_place:
        add_onnx(folder, clips)
        return folder
    with replacing(folder) as scratch:
        network = load_torch_model(source)
        with quiet_transformers():
            (network.half() if half else network).save_pretrained(scratch)
        network.config.dtype = "float32"
        network.config.save_pretrained(scratch)
        del network
        if (source / "README.md").exists():
            shutil.copyfile(source / "README.md", scratch / "README.md")
        add_onnx(scratch, clips)
    return folder


def add_onnx(folder: Path, clips: Sequence[Samples]) -> None:
    """Write the folder's ONNX file, unless it disagrees with torch on `clips`."""
    from scipy.special import logit

    from valtiming.hub.onnx_graph import shift_log_odds, write_onnx

    model, config = load_torch_model(folder), store.read_config(folder)
    hearing = Hearing.of(config)
    heard = [heard_part(hearing, clip) for clip in clips]

    def scores(backend: Backend) -> np.ndarray:
        return np.clip([backend.read(Clip(clip)).probability for clip in heard], 1e-6, 1 - 1e-6)

    def onnx_scores(path: Path) -> np.ndarray:
        return scores(onnx_backend(onnx_session(path, threads=0), config))

    metadata = {key: json.dumps(config.get(key)) for key in _METADATA}
    exact = scores(TorchBackend(model))
    with replacing(folder / store.ONNX_FILE) as path:
        write_onnx(model, path, {store.DIGEST_KEY: store.digest(folder), **metadata})
        # Rounded weights push every clip the same way, and pooling averages out little else.
        # That lean is measured on every second clip and taken out, and the file is then checked on the others.
        leans = (logit(exact) - logit(onnx_scores(path)))[1::2]
        shift_log_odds(path, float(np.clip(np.median(leans) if len(leans) else 0, -MAX_OFFSET, MAX_OFFSET)))
        gaps = np.abs(onnx_scores(path) - exact)[::2]
        found = f"{gaps.mean():.4f} on average and {gaps.max():.4f} at most, over {len(gaps)} utterances"
        if not (gaps.mean() <= MEAN_TOLERANCE and gaps.max() <= WORST_TOLERANCE):
            raise DisagreementError(f"int8 ONNX disagrees with torch: probabilities differ by {found}")
    logger.info("ONNX agrees with torch: probabilities differ by %s", found)


class DisagreementError(ValTimingError):
    """The model does not survive quantisation."""
