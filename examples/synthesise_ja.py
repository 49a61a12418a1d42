"""Makes dialogue-ja.opus and dialogue-ja.csv: an acted Japanese conversation, one synthetic speaker a channel.

Needs Debian's open-jtalk and open-jtalk-mecab-naist-jdic. VOICES is a folder with the .htsvoice files that
examples/README.md credits.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from dialogue_files import save_dialogue

from valtiming.audio import load_audio

DICTIONARY = "/var/lib/mecab/dic/open-jtalk/naist-jdic"
SPEAKERS = ("mei", "tohoku-f01")
LINES = [
    (1, "tohoku-f01-neutral", "今週はどうでしたか", "How was your week?"),
    (0, "mei_normal", "月曜日に会社で大事な発表がありました", "I had a big presentation at work on Monday."),
    (1, "tohoku-f01-neutral", "うまくいきましたか", "Did it go well?"),
    (0, "mei_sad", "誰も助けてくれなかったの", "Nobody would help me."),
    (1, "tohoku-f01-sad", "それはつらかったですね", "That must have been hard."),
    (0, "mei_normal", "不安で、もう何日も眠れていません", "I am so anxious that I have not slept for days."),
    (1, "tohoku-f01-sad", "そう感じるのも無理はないですよ", "Anyone would feel that way."),
    (0, "mei_sad", "次の会議は木曜日の十時からです", "The next meeting is on Thursday at ten."),
]


def speak(voice: Path, text: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        command = ["open_jtalk", "-x", DICTIONARY, "-m", voice, "-g", "-6", "-ow", f"{folder}/line.wav"]
        subprocess.run(command, input=text.encode(), check=True)
        samples = load_audio(f"{folder}/line.wav")[0]
    sounding = np.flatnonzero(np.abs(samples) > 0.005 * np.abs(samples).max())
    return samples[sounding[0] : sounding[-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", metavar="VOICES", type=Path)
    voices = {path.stem: path for path in parser.parse_args().voices.rglob("*.htsvoice")}
    lines = [
        (channel, speak(voices[voice], text), {"speaker": SPEAKERS[channel], "text": text, "english": english})
        for channel, voice, text, english in LINES
    ]
    save_dialogue("dialogue-ja", lines)


if __name__ == "__main__":
    main()
