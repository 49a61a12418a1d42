"""Settings that train in a moment, and a corpus's table altered for one test."""

import csv


def quick(backbone, table):
    return [
        f"encoder.backbone={backbone}",
        f"data.dir={table}",
        "data.corpus=folder",
        "data.split_by=group",
        "clips.trim=false",
        "paralinguistic.units=4",
        "trainer.max_steps=2",
        "trainer.warmup_steps=0",
        "trainer.learning_rate=0.01",
    ]


def altered(corpus, target, change):
    """`change` takes each row of the corpus's table, and returns it as it should be, or None to leave it out."""
    with (corpus / "metadata.csv").open() as file:
        rows = [change({**row, "file_name": str(corpus / row["file_name"])}) for row in csv.DictReader(file)]
    rows = list(filter(None, rows))
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return target


def unsplit(row):
    return {name: value for name, value in row.items() if name != "split"}
