"""`valtiming train quick` as a whole process, on 1,000 utterances that hold an hour of speech.

The utterances are generated, and their labels mean nothing. `--talks` lays them out as turns in twenty long
recordings, so that the threshold and the card's event scores come from whole recordings. Further arguments are recipe
overrides. The first run also downloads the backbone.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from common import VALTIMING, print_load, process, speech, write_wav

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.formats.tables import write_table

SPEAKERS, TURNS, SECONDS = 20, 50, 3.6
PAUSE = np.zeros(SAMPLE_RATE, np.float32)


def write_utterances(folder: Path, talks: bool) -> None:
    rng, rows = np.random.default_rng(0), []
    lengths = rng.uniform(1, 2 * SECONDS - 1, (SPEAKERS, TURNS))
    lengths *= SECONDS / lengths.mean()
    for speaker, own in enumerate(lengths):
        clips, start = [speech(seconds, speaker * TURNS + turn) for turn, seconds in enumerate(own)], 0.0
        if talks:
            write_wav(
                folder / f"{speaker}.wav", np.concatenate([part for clip in clips for part in (clip, PAUSE)])[None]
            )
        for turn, clip in enumerate(clips):
            end = start + len(clip) / SAMPLE_RATE
            place = {"file_name": f"{speaker}.wav", "start": round(start, 3), "end": round(end, 3)}
            if not talks:
                place = {"file_name": write_wav(folder / f"{speaker}-{turn}.wav", clip[None]).name}
            rows.append({**place, "speaker": f"s{speaker}", "label": int(rng.random() < 0.35)})
            start = end + len(PAUSE) / SAMPLE_RATE
    write_table(folder / "metadata.csv", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--talks", action="store_true")
    args, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "data"), Path(scratch, "run")
        data.mkdir()
        write_utterances(data, args.talks)
        print_load()
        seconds, peak = process(VALTIMING, "train", "quick", "--output", run, f"data.dir={data}", *overrides)
        size = sum(path.stat().st_size for path in (run / "model").iterdir()) / 1e6
        rows = sum(json.loads((run / "metrics.json").read_bytes())["timing"]["rows"].values())
        onnx = "with" if (run / "model/model.onnx").exists() else "WITHOUT"
    print(
        f"{rows:,} utterances: {seconds:.1f} s and {peak:.0f} MB at the peak; the model is {size:.1f} MB, {onnx} ONNX"
    )


if __name__ == "__main__":
    main()
