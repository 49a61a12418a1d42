"""Makes dialogue.opus and dialogue.csv: a synthetic conversation, one speaker a channel.

Needs `pip install piper-tts`. The voices are Piper's "ljspeech" and "john", from rhasspy/piper-voices on the Hub.
"""

import numpy as np
from dialogue_files import save_dialogue
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from valtiming.audio.samples import resample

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


def load_voice(name: str) -> PiperVoice:
    path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (path, f"{path}.json")))


def speak(voice: PiperVoice, text: str) -> np.ndarray:
    chunks = list(voice.synthesize(text))
    return resample(np.concatenate([chunk.audio_float_array for chunk in chunks])[None], chunks[0].sample_rate)[0] / 2


def main() -> None:
    voices = [load_voice(name) for name in VOICES]
    lines = [(side, speak(voices[side], text), {"speaker": VOICES[side], "text": text}) for side, text in LINES]
    save_dialogue("dialogue", lines)


if __name__ == "__main__":
    main()
