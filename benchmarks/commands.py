"""Each command as a whole process, once, on a small and a large input. Training has benchmarks of its own."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DIALOGUE, VALTIMING, print_load, process, speech, write_corpus, write_wav

from valtiming.cli import COMMANDS
from valtiming.formats.tables import write_table


def tables(folder: Path, count: int) -> tuple[Path, Path]:
    """A table of predictions, and a two-party transcript."""
    rng = np.random.default_rng(0)
    rows = [
        {"speaker": f"s{i % 40}", "label": int(rng.random() < p), "probability": p}
        for i, p in enumerate(rng.random(count))
    ]
    write_table(folder / f"scores-{count}.csv", rows)
    lines = ("My dog died on Monday.", "That must be hard.", "I took the train.", "Okay.")
    turns = [
        {
            "file_name": f"talk-{i // 20}.wav",
            "start": i % 20,
            "end": i % 20 + 0.8,
            "channel": i % 2,
            "text": lines[i % 4],
        }
        for i in range(count)
    ]
    for name in {turn["file_name"] for turn in turns}:
        if not (folder / name).exists():
            (folder / name).hardlink_to(folder / "talk.wav")
    write_table(folder / f"turns-{count}.csv", turns)
    return folder / f"scores-{count}.csv", folder / f"turns-{count}.csv"


def main() -> None:
    def timed(title: str, *command: object) -> None:
        print("{}: {:.2f} s, {:.0f} MB".format(title, *process(*command)), flush=True)

    print_load()
    slowest = max((process(VALTIMING, name, "--help")[0], name) for name in COMMANDS)
    print("the slowest --help: {:.2f} s ({})".format(*slowest))
    timed("import valtiming", sys.executable, "-c", "import valtiming")
    timed("import and load", sys.executable, "-c", "import valtiming; valtiming.load()")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        talk, short = write_wav(folder / "talk.wav", DIALOGUE), write_wav(folder / "short.wav", speech(3)[None])
        timed("detect, 25 s of dialogue", VALTIMING, "detect", talk)
        timed("detect, 200 files of 3 s", VALTIMING, "detect", *[short] * 200)
        (folder / "pcm").write_bytes((np.tile(DIALOGUE.sum(0), 12) * 32767).astype("<i2").tobytes())
        timed("listen, 5 min of PCM", "sh", "-c", '"$0" listen < "$1"', VALTIMING, folder / "pcm")
        for count in (200, 20_000):
            scores, turns = tables(folder, count)
            timed(f"evaluate, {count} predictions", VALTIMING, "evaluate", "--predictions", scores)
            timed(
                f"data split, {count} rows",
                VALTIMING,
                "data",
                "split",
                scores,
                "--output",
                folder / f"split-{count}.csv",
            )
            timed(
                f"data label, {count} turns",
                VALTIMING,
                "data",
                "label",
                turns,
                "--output",
                folder / f"labels-{count}.csv",
            )
        corpus = write_corpus(folder / "corpus", [3] * 200)
        timed("data check, 200 clips", VALTIMING, "data", "check", corpus)
        timed("evaluate the starter, 198 clips", VALTIMING, "evaluate", "--data", corpus, "--split", "train")
        timed("export the starter", VALTIMING, "export", folder / "exported")
        timed("publish --dry-run", VALTIMING, "publish", "someone/model", "--dry-run")


if __name__ == "__main__":
    main()
