"""Each command as a whole process, and each Python call, on a small and a large input. Training has its own scripts."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import DIALOGUE, EXAMPLE, VALTIMING, print_load, process, side_by_side, speech, write_corpus, write_wav

import valtiming
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.cli import COMMANDS
from valtiming.formats.tables import read_table, write_table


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


def timed(title: str, *command: object) -> None:
    print("{}: {:.2f} s, {:.0f} MB".format(title, *process(*command)), flush=True)


def python_calls() -> None:
    detector = valtiming.load()

    def turn(clip: np.ndarray) -> None:
        stream = detector.stream(SAMPLE_RATE)
        stream.feed(clip), stream.peek(), stream.end_turn()

    for seconds in (1.7, 95):
        clip = speech(seconds, seed=5)
        calls = {name: partial(getattr(detector, name), clip, SAMPLE_RATE) for name in ("score", "analyze", "detect")}
        calls["feed, peek and end_turn"] = partial(turn, clip)
        for name, taken in zip(calls, side_by_side(list(calls.values()), 3), strict=True):
            print(f"{name}, {seconds} s of speech: {1000 * taken:.0f} ms")
    for text in ("My dog died.", "My dog died on Monday, and I took the train. " * 2000):
        print(
            f"score, {len(text)} characters: {1000 * side_by_side([partial(detector.score, text=text)], 9)[0]:.1f} ms"
        )


def table_commands(folder: Path, count: int) -> None:
    scores, turns = tables(folder, count)
    labels = folder / f"labels-{count}.csv"
    timed(f"evaluate, {count} predictions", VALTIMING, "evaluate", "--predictions", scores)
    timed(f"data split, {count} rows", VALTIMING, "data", "split", scores, "--output", folder / f"split-{count}.csv")
    timed(f"data label, {count} turns", VALTIMING, "data", "label", turns, "--output", labels)
    sheets = [folder / f"{name}-{count}.csv" for name in ("aiko", "ben")]
    for seed, sheet in enumerate(sheets):
        answers = np.random.default_rng(seed).integers(2, size=count)
        rows = zip(read_table(labels).rows, answers, strict=True)
        write_table(sheet, [row | {"label": int(answer), "labelled_by": sheet.stem} for row, answer in rows])
    timed(f"data agree, {count} rows", VALTIMING, "data", "agree", *sheets)
    timed(f"data check, {count} rows", VALTIMING, "data", "check", labels)
    typed = (
        {"dialogue": row["file_name"], "speaker": row["channel"], "text": row["text"]} for row in read_table(turns).rows
    )
    write_table(chats := folder / f"chats-{count}.csv", typed)
    timed(
        f"data label, {count} typed turns", VALTIMING, "data", "label", chats, "--output", folder / f"typed-{count}.csv"
    )
    timed(
        f"evaluate the starter, {count} typed turns",
        VALTIMING,
        "evaluate",
        "--data",
        folder / f"typed-{count}.csv",
        "--split",
        "all",
    )


def main() -> None:
    print_load()
    slowest = max((process(VALTIMING, name, "--help")[0], name) for name in COMMANDS)
    print("the slowest --help: {:.2f} s ({})".format(*slowest))
    timed("import and load", sys.executable, "-c", "import valtiming; valtiming.load()")
    python_calls()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        talk, short = write_wav(folder / "talk.wav", DIALOGUE), write_wav(folder / "short.wav", speech(3)[None])
        timed("detect, 25 s of dialogue", VALTIMING, "detect", talk)
        timed("detect with a transcript", VALTIMING, "detect", EXAMPLE, "--segments", EXAMPLE.with_suffix(".csv"))
        timed("detect, 200 files of 3 s", VALTIMING, "detect", *[short] * 200)
        for repeats in (1, 12):
            (folder / "pcm").write_bytes((np.tile(DIALOGUE.sum(0), repeats) * 32767).astype("<i2").tobytes())
            timed(f"listen, {25 * repeats} s of PCM", "sh", "-c", '"$0" listen < "$1"', VALTIMING, folder / "pcm")
        for count in (200, 20_000):
            table_commands(folder, count)
        corpus = write_corpus(folder / "corpus", [3] * 200)
        timed("evaluate the starter, 198 clips", VALTIMING, "evaluate", "--data", corpus, "--split", "train")
        timed("export the starter", VALTIMING, "export", folder / "exported")
        timed("export it anew", VALTIMING, "export", folder / "anew", "--audio", talk)
        timed("publish --dry-run", VALTIMING, "publish", "someone/model", "--dry-run")


if __name__ == "__main__":
    main()
