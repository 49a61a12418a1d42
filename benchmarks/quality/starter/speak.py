"""Speaks sentences.csv in two calm synthetic voices for each language, for words_scores.py.

It needs what examples/synthesise.py and examples/synthesise_ja.py need, and the same VOICES folder.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from valtiming.audio.wav import wav_bytes
from valtiming.formats.tables import read_table, write_table

sys.path.append(str(Path(__file__).parents[3] / "examples"))


def main() -> None:
    import synthesise
    import synthesise_ja

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", metavar="VOICES", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    args = parser.parse_args()
    voices = {("english", name): partial(synthesise.speak, synthesise.load_voice(name)) for name in synthesise.VOICES}
    for name in ("mei_normal", "tohoku-f01-neutral"):
        voices["japanese", name] = partial(synthesise_ja.speak, next(args.voices.rglob(f"{name}.htsvoice")))
    (args.output / "spoken").mkdir(parents=True, exist_ok=True)
    rows = []
    for number, sentence in enumerate(read_table(Path(__file__).with_name("sentences.csv")).rows):
        for (language, name), speak in voices.items():
            file, text = f"spoken/{name}-{number}.wav", sentence[language]
            (args.output / file).write_bytes(wav_bytes(speak(text)))
            rows.append({"file_name": file, "language": language, "news": sentence["news"], "text": text})
    write_table(args.output / "spoken.csv", rows)


if __name__ == "__main__":
    main()
