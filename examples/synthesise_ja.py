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
SPEAKERS = ("tohoku-f01", "mei")
LINES = [
    (1, "mei_normal", "今週はどうでしたか", "How was your week?"),
    (0, "tohoku-f01-neutral", "月曜日は朝早い電車で会社に行きました", "On Monday I took an early train to the office."),
    (1, "mei_normal", "会議はうまくいきましたか", "Did the meeting go well?"),
    (0, "tohoku-f01-angry", "誰も私の話を聞いてくれなかったんです", "Nobody would listen to me!"),
    (1, "mei_normal", "それは腹が立ちますよね", "No wonder you are angry."),
    (0, "tohoku-f01-sad", "半年かけた仕事が全部なくなってしまいました", "Six months of my work is all gone."),
    (1, "mei_normal", "それはつらかったですね", "That must have been hard."),
    (0, "tohoku-f01-neutral", "次の会議は木曜日の十時からです", "The next meeting is on Thursday at ten."),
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
