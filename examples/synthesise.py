"""Makes dialogue.opus and dialogue.csv: a synthetic conversation, one speaker a channel.

Needs `pip install piper-tts`. The voices are Piper's "ljspeech" and "john", from rhasspy/piper-voices on the Hub.
"""

import csv
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from valtiming.audio.samples import SAMPLE_RATE, resample

HERE = Path(__file__).parent
VOICES = ("ljspeech", "john")
LINES = [
    (1, "So how was your week?"),
    (0, "I took the early train to the office on Monday."),
    (1, "And how did the meeting go?"),
    (0, "It was awful and they threw out everything I had worked on!"),
    (1, "That must have been really hard."),
    (0, "I have never felt so useless in my whole life!"),
    (1, "Anyone would be upset by that."),
    (0, "The next one is on Thursday at ten."),
]
PAUSE = 0.8


def load_voice(name: str) -> PiperVoice:
    path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (path, f"{path}.json")))


def main() -> None:
    voices = [load_voice(name) for name in VOICES]
    pause = np.zeros((2, int(PAUSE * SAMPLE_RATE)), np.float32)
    parts, rows = [pause], []
    for channel, text in LINES:
        chunks = list(voices[channel].synthesize(text))
        speech = resample(np.concatenate([chunk.audio_float_array for chunk in chunks])[None], chunks[0].sample_rate)
        start = sum(part.shape[1] for part in parts) / SAMPLE_RATE
        end = start + speech.shape[1] / SAMPLE_RATE
        rows.append(["dialogue.opus", f"{start:.2f}", f"{end:.2f}", channel, VOICES[channel], text])
        parts += [np.eye(2, dtype=np.float32)[:, [channel]] * speech / 2, pause]
    with av.open(str(HERE / "dialogue.opus"), "w") as file:
        file.metadata["comment"] = "Synthetic speech"
        stream = file.add_stream("libopus", rate=SAMPLE_RATE, layout="stereo")
        stream.bit_rate = 48_000
        frame = av.AudioFrame.from_ndarray(np.concatenate(parts, axis=1), format="fltp", layout="stereo")
        frame.sample_rate = SAMPLE_RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    with (HERE / "dialogue.csv").open("w", newline="") as table:
        header = ["file_name", "start", "end", "channel", "speaker", "text"]
        csv.writer(table, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main()
