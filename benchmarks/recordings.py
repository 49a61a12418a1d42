"""`valtiming detect` as a whole process: on 5 s, on an hour and on ten hours."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import DIALOGUE, VALTIMING, print_load, process, report, side_by_side, speech, write_wav

from valtiming.audio.samples import SAMPLE_RATE

# The least that any such tool must do: decode, and run Silero VAD over each channel.
DECODE_AND_VAD = """
import sys
from valtiming.audio import read_blocks
from valtiming.audio.vad import FRAME, Vad
vads = [Vad(), Vad()]
for block in read_blocks(sys.argv[1]):
    for vad, samples in zip(vads, block):
        if len(samples) >= FRAME:
            vad(samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    args = parser.parse_args()
    print_load()
    with tempfile.TemporaryDirectory() as scratch:
        short = write_wav(Path(scratch) / "short.wav", speech(5)[None])
        commands = [(VALTIMING, "detect", short), (sys.executable, "-c", "from transformers import HubertModel")]
        times = side_by_side([partial(process, *command) for command in commands], 3)
        report("detect on 5 s, whole process", *times, "s", "importing HubertModel")
        for hours in args.hours:
            path = write_wav(
                Path(scratch) / "long.wav", DIALOGUE, round(hours * 3600 * SAMPLE_RATE / DIALOGUE.shape[1])
            )
            seconds, peak = process(VALTIMING, "detect", path, "--threads", 1)
            print(
                f"detect on {hours:g} h of two-channel dialogue: {seconds:.1f} s, peak memory {peak:.0f} MB", flush=True
            )
            if hours == 1:
                floor = process(sys.executable, "-c", DECODE_AND_VAD, path)[0]
                report("detect on 1 h", seconds, floor, "s", "decoding and Silero VAD")


if __name__ == "__main__":
    main()
