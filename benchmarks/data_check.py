"""Time `valtiming data check` on 10,000 and 100,000 rows, and check that the time grows no faster than the rows.

Run: python benchmarks/data_check.py
"""

import contextlib
import io
import random
import sys
import tempfile
import time
import wave
from pathlib import Path

from valtiming.cli import main
from valtiming.formats.tables import write_table

SIZES = (10_000, 100_000)
MAX_RATIO = 12
UTTERANCES = {"dialogues": 100, "clips": 1}  # in each audio file
REPEATS = 3


def write_corpus(folder: Path, rows: int, per_file: int) -> None:
    """WAV recordings of noise, with 200 utterances of 40 ms for each speaker."""
    rng = random.Random(0)
    table = []
    for row in range(rows):
        file, turn = divmod(row, per_file)
        if not turn:
            with wave.open(str(folder / f"{file}.wav"), "wb") as audio:
                audio.setparams((1, 2, 8000, 0, "NONE", ""))
                audio.writeframes(rng.randbytes(640 * per_file))
        cells = {"file_name": f"{file}.wav", "start": turn / 25, "end": (turn + 1) / 25}
        table.append(cells | {"speaker": f"s{row // 400}-{row % 2}", "label": int(rng.random() < 0.35)})
    write_table(folder / "metadata.csv", table)


def seconds_to_check(folder: Path) -> float:
    """CPU seconds, without Python's start-up, which would flatter the ratio."""
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        if main(["data", "check", str(folder)]):
            sys.exit("the check found problems")
    return time.process_time() - start


def run() -> int:
    ratios = []
    for name, per_file in UTTERANCES.items():
        seconds = []
        for rows in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                write_corpus(Path(folder), rows, per_file)
                seconds.append(min(seconds_to_check(Path(folder)) for _ in range(REPEATS)))
        ratios.append(seconds[1] / seconds[0])
        times = ", ".join(f"{rows:,} rows {took:.2f} s" for rows, took in zip(SIZES, seconds, strict=True))
        print(f"{name}: {times}, ratio {ratios[-1]:.1f}")
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(run())
