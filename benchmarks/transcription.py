"""Time `valtiming data label` on untranscribed two-channel calls, beside faster-whisper with the same model.

Each is a whole process, in int8 on all cores, after the model's one conversion. faster-whisper runs twice: with its
defaults, and at its fastest (batched, greedy, with its VAD). Both give word times, which drafting from them would need.

A CALL.json beside a call, as SpokenWOZ's words with speakers A and B, also gives each one's word error rate.

Run: python benchmarks/transcription.py CALL...
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import jiwer
from common import VALTIMING, print_load, process, report

from valtiming.data_builders.drafting.whisper import converted
from valtiming.formats.tables import read_table

PEER = """
import json, os, sys
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio

mode, folder, output, *calls = sys.argv[1:]
model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=os.cpu_count())
whisper, options = (BatchedInferencePipeline(model), {"beam_size": 1}) if mode == "fastest" else (model, {})
texts = [
    " ".join(segment.text for segment in whisper.transcribe(channel, word_timestamps=True, **options)[0])
    for call in calls
    for channel in decode_audio(call, split_stereo=True)
]
with open(output, "w") as file:
    json.dump(texts, file)
"""


def drafted_texts(table: Path, calls: list[Path]) -> list[str]:
    rows = read_table(table).rows
    return [
        " ".join(row["text"] for row in rows if (Path(row["file_name"]).name, row["channel"]) == (call.name, channel))
        for call in calls
        for channel in "01"
    ]


def word_error_rate(texts: list[str], calls: list[Path]) -> float:
    """Of each channel's whole text, in lower case, without punctuation, and with numbers spelled out."""
    from num2words import num2words

    def spelled(number: re.Match[str]) -> str:
        return " ".join(["", *map(num2words, number[0] if len(number[0]) > 3 else [number[0]]), ""])

    def plain(text: str) -> str:
        return " ".join(re.findall(r"[\w']+", re.sub(r"\d+", spelled, text.lower())))

    truth = [
        " ".join(word["word"] for word in json.loads(call.with_suffix(".json").read_bytes()) if word["speaker"] == who)
        for call in calls
        for who in "AB"
    ]
    return jiwer.wer([*map(plain, truth)], [*map(plain, texts)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("calls", nargs="+", type=Path)
    parser.add_argument("--whisper", default="openai/whisper-small")
    parser.add_argument("--peers", nargs="*", choices=("defaults", "fastest"), default=("defaults", "fastest"))
    args = parser.parse_args()
    model = converted(args.whisper)
    print_load()
    with tempfile.TemporaryDirectory() as scratch:
        copies = [shutil.copy(call, scratch) for call in args.calls]  # away from their transcripts
        table, peer_output = Path(scratch, "drafts.csv"), Path(scratch, "peer.out")
        options = ["--whisper", args.whisper, "--backchannels", "--output", table]
        ours, peak = process(VALTIMING, "data", "label", *copies, *options)
        print(f"data label: {ours:.1f} s, {peak:.0f} MB", flush=True)
        texts = {"data label": drafted_texts(table, args.calls)}
        for mode in args.peers:
            peer, _ = process(sys.executable, "-c", PEER, mode, model, peer_output, *copies)
            report("data label", ours, peer, "s", name := f"faster-whisper ({mode})")
            texts[name] = json.loads(peer_output.read_bytes())
    if all(call.with_suffix(".json").exists() for call in args.calls):
        for name, own in texts.items():
            print(f"Word error rate of {name}: {word_error_rate(own, args.calls):.1%}")


if __name__ == "__main__":
    main()
