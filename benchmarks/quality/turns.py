"""How well decisions line up with speaker changes, in recordings that have word times.

Each FILE needs FILE.json beside it, in place of its suffix: a list of words with speaker (A or B), start and end.
"""

import argparse
import json
from itertools import pairwise
from pathlib import Path

import valtiming

TOLERANCE = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+")
    parser.add_argument("--model")
    args = parser.parse_args()
    detector = valtiming.load(args.model)
    caught, stray = [], []
    for path in args.files:
        words = [
            word | {"channel": "AB".index(word["speaker"])}
            for word in json.loads(path.with_suffix(".json").read_text())
        ]
        decisions = detector.detect(path)
        caught += [
            any(d.channel == word["channel"] and abs(d.end - word["end"]) <= TOLERANCE for d in decisions)
            for word, following in pairwise(words)
            if word["channel"] != following["channel"]
        ]
        stray += [
            not any(
                w["channel"] == d.channel and w["start"] - TOLERANCE <= d.end <= w["end"] + TOLERANCE for w in words
            )
            for d in decisions
        ]
    print(f"speaker changes with a decision within {TOLERANCE} s: {sum(caught)} of {len(caught)}")
    print(f"decisions with no word within {TOLERANCE} s: {sum(stray)} of {len(stray)}")


if __name__ == "__main__":
    main()
