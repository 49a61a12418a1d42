"""Saves synthesised lines as a two-channel recording, with its transcript."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.formats.tables import write_table

PAUSE = np.zeros((2, int(0.8 * SAMPLE_RATE)), np.float32)


def save_dialogue(name: str, lines: Sequence[tuple[int, np.ndarray, dict[str, str]]]) -> None:
    """Each line is a channel, its samples at 16 kHz, and its other columns in the transcript."""
    audio = Path(__file__).with_name(f"{name}.opus")
    parts, rows = [PAUSE], []
    for channel, speech, columns in lines:
        start = sum(part.shape[1] for part in parts) / SAMPLE_RATE
        times = {"start": f"{start:.2f}", "end": f"{start + len(speech) / SAMPLE_RATE:.2f}"}
        rows.append({"file_name": audio.name, **times, "channel": channel, **columns})
        parts += [np.eye(2, dtype=np.float32)[:, [channel]] * speech, PAUSE]
    with av.open(str(audio), "w") as file:
        file.metadata["comment"] = "Synthetic speech"
        stream = file.add_stream("libopus", rate=SAMPLE_RATE, layout="stereo")
        stream.bit_rate = 48_000
        frame = av.AudioFrame.from_ndarray(np.concatenate(parts, axis=1), format="fltp", layout="stereo")
        frame.sample_rate = SAMPLE_RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    write_table(audio.with_suffix(".csv"), rows)
