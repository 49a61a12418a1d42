"""Run `valtiming reproduce` on stand-ins: a subset of RAVDESS, small models, and an LLM served on this machine.

    python benchmarks/quality/reproduce_standin.py RAVDESS --output runs/standin [more arguments for reproduce]

RAVDESS is a folder whose metadata.csv has file_name, speaker, emotion, sentiment, split and `emotional` (1 unless the
clip is neutral), which stands in for the timing label. The server needs `pip install 'transformers[serving]'`.
"""

import argparse
import random
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from valtiming.cli import main as valtiming
from valtiming.formats.tables import read_table, write_table

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASELINES = ["--xlsr", "facebook/wav2vec2-base-960h", "--bert", "google-bert/bert-base-multilingual-cased"]
SENTENCES = {"01": "Kids are talking by the door.", "02": "Dogs are sitting by the door."}  # by a name's fifth field
CLIPS = {"train": 6, "validation": 8, "test": 12}  # of each class from each actor, who has 12 neutral ones

# The paper's recipe, cut to 36, 36 and 24 steps. Warm-up and validation keep about their share of the run.
# The rates are higher than the paper's, at which so few steps would teach nothing.
SETTINGS = [
    "encoder.backbone=openai/whisper-tiny",
    "encoder.layers=2",
    "clips.trim=true",
    "data.corpus=folder",
    "data.split_by=group",
    "data.label_column=emotional",
    "trainer.num_train_epochs=3",
    "trainer.learning_rate=1e-4",
    *(f"{stage}.head_learning_rate=2e-3" for stage in ("emotion", "paralinguistic", "timing")),
    "emotion.trainer.eval_steps=9",
    "paralinguistic.trainer.gradient_accumulation_steps=8",
    "timing.trainer.num_train_epochs=2",
    "timing.trainer.warmup_steps=3",
    "timing.trainer.eval_steps=6",
]


def write_subset(ravdess: Path, target: Path) -> None:
    by_kind = defaultdict(list)
    for row in read_table(ravdess / "metadata.csv").rows:
        path = (ravdess / row["file_name"]).resolve()
        whole = {**row, "file_name": str(path), "text": SENTENCES[path.stem.split("-")[4]]}
        by_kind[row["split"], row["speaker"], row["emotional"]].append(whole)
    rng = random.Random(0)
    write_table(target, [row for (split, *_), rows in by_kind.items() for row in rng.sample(rows, CLIPS[split])])


@contextmanager
def llm_server(log: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = [str(Path(sys.executable).with_name("transformers")), "serve", LLM, "--host", host, "--port", str(port)]
    with log.open("w") as file, subprocess.Popen([*command, "--dtype", "float32"], stdout=file, stderr=file) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError), socket.create_connection((host, port)):
                    break
                time.sleep(1)
            else:
                raise SystemExit(f"the LLM server stopped; see {log}")
            yield f"http://{host}:{port}/v1"
        finally:
            server.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ravdess", type=Path, metavar="RAVDESS")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    args, more = parser.parse_known_args()
    table = args.output / "subset.csv"
    write_subset(args.ravdess, table)
    command = ["reproduce", "paper", "--output", str(args.output / "tables"), f"data.dir={table}", *SETTINGS]
    with llm_server(args.output / "server.log") as url:
        return valtiming([*command, *BASELINES, "--llama-url", url, "--llama-model", LLM, *more])


if __name__ == "__main__":
    raise SystemExit(main())
