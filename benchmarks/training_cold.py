"""A cold run of a recipe in each of several checkouts: CPU seconds on one thread, and the test ROC-AUC.

    python benchmarks/training_cold.py OLD_CHECKOUT . --data DATA/ravdess DATA/nemo DATA/emodb --output runs/cold

The label is `emotional`, a stand-in. Further arguments are recipe overrides, such as score_test=false.
"""

import argparse
import csv
import json
import os
import random
import resource
import subprocess
import sys
from pathlib import Path


def write_subset(corpora: list[Path], share: float, table: Path) -> Path:
    """The same random `share` of the corpora's rows every time, as one table."""
    rows = []
    for corpus in corpora:
        with (corpus / "metadata.csv").open(encoding="utf-8") as file:
            rows += [{**row, "file_name": corpus.resolve() / row["file_name"]} for row in csv.DictReader(file)]
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w", newline="", encoding="utf-8") as file:
        columns = ["file_name", "speaker", "emotion", "sentiment", "emotional", "split"]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(random.Random(0).sample(rows, round(share * len(rows))))
    return table


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", metavar="CHECKOUT", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="corpora with a metadata.csv")
    parser.add_argument("--recipe", default="small")
    parser.add_argument("--share", type=float, default=1.0, help="of their rows")
    parser.add_argument("--output", type=Path, required=True, help="a new folder")
    args, overrides = parser.parse_known_args()
    if args.output.exists():
        parser.error(f"{args.output} exists, so the runs would not be cold")
    table = write_subset(args.data, args.share, args.output / "subset.csv")
    for number, checkout in enumerate(args.checkouts):
        output, start = args.output / f"run-{number}", cpu_seconds()
        command = [sys.executable, "-m", "valtiming", "train", args.recipe, "--output", output]
        settings = [f"data.dir={table}", "data.label_column=emotional", "trainer.use_cpu=true", *overrides]
        environment = {**os.environ, "PYTHONPATH": str(checkout.resolve() / "src"), "OMP_NUM_THREADS": "1"}
        subprocess.run([*command, *settings], env=environment, check=True, stdout=subprocess.DEVNULL)
        *_, timing = json.loads((output / "metrics.json").read_bytes()).values()
        scores = (f"{split} {timing[split]['roc_auc']:.4f}" for split in ("validation", "test") if split in timing)
        print(f"{checkout}: {cpu_seconds() - start:.0f} CPU seconds; ROC-AUC: {', '.join(scores)}", flush=True)


if __name__ == "__main__":
    main()
