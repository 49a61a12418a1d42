"""Writes the tables of calm speech for the starter: calm.csv to train on, and held-out.csv to score once.

DATA holds `calls` (SpokenWOZ, one speaker a channel) and `japanese_read` (Common Voice). The last call and every
second sentence are held out. All are labelled calm by rule: nobody has listened to them.
"""

import argparse
from pathlib import Path

from valtiming.audio.utterances import find_utterances
from valtiming.formats.tables import write_table


def utterances(paths: list[Path], split: str) -> list[dict[str, object]]:
    return [
        {
            "file_name": str(path.resolve()),
            "start": segment.start,
            "end": segment.end,
            "channel": segment.channel,
            "speaker": f"{path.stem}-{segment.channel}",
            "emotional": 0,
            "split": split,
        }
        for path in paths
        for segment in find_utterances(path)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    args = parser.parse_args()
    *calls, held_call = sorted((args.data / "calls").glob("*.opus"))
    sentences = sorted((args.data / "japanese_read").glob("*.flac"))
    write_table(args.output / "calm.csv", utterances([*calls, *sentences[::2]], "train"))
    write_table(args.output / "held-out.csv", utterances([held_call, *sentences[1::2]], "test"))


if __name__ == "__main__":
    main()
