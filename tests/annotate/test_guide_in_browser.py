"""docs/own-corpus.md, followed word for word up to the rows that training reads."""

import re
import shlex
from pathlib import Path

from playwright.sync_api import expect

from browsing import chromium, visit
from labelling import annotating, answer, column
from mini_corpora import write_csv
from speech import DIALOGUE, LINES, write
from valtiming.audio import load_audio
from valtiming.cli import main
from valtiming.data_builders.answers.makers import count_makers
from valtiming.train.data.corpora import load_splits
from valtiming.train.recipes.loading import load_recipe

GUIDE = (Path(__file__).parents[2] / "docs" / "own-corpus.md").read_text(encoding="utf-8")
# The keys pressed at each sitting. Each of the first answers contradicts its draft, or skips it.
SITTINGS = ["vvsn", "vn", "v"]


def test_answers_given_against_the_drafts_are_what_training_reads(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    speakers = re.search(r"```csv\n(.*?)```", GUIDE, re.DOTALL)[1]
    Path("speakers.csv").write_text(speakers)
    for recording in set(re.findall(r"talks/\w+\.wav", speakers)):
        said = [[line[name] for name in ("start", "end", "channel", "text")] for line in LINES]
        write_csv(write(recording, load_audio(DIALOGUE)).with_suffix(".csv"), "start,end,channel,text", said)
    commands = [shlex.split(line)[1:] for line in re.findall(r"^valtiming .*", GUIDE, re.MULTILINE)]
    train = next(command for command in commands if command[0] == "train")
    sittings = iter(SITTINGS)
    with chromium() as browser:
        for command in commands[: commands.index(train)]:
            if command[0] != "annotate":
                assert main(command) == 0
                continue
            with annotating(*command[1:]) as address, visit(browser, address) as page:
                for row, key in enumerate(next(sittings), 1):
                    answer(page, row, key)
                if command[1] == "talks/differences.csv":
                    expect(page.locator("#commands")).to_contain_text(shlex.join(["valtiming", *train]))
    assert next(sittings, None) is None
    assert "Aiko and Ben agree on 50.0% of 2 utterances" in capsys.readouterr().out
    drafts = column("talks/metadata.csv", "label")
    assert (drafts[0], drafts[1], drafts[3]) == ("non-validate", "non-validate", "validate")

    settings = [word for word in train if "=" in word]
    rows = [row for part in load_splits(load_recipe("small", settings).timing.data).values() for row in part]
    first = sorted((row for row in rows if row.audio.endswith("talk01.wav")), key=lambda row: row.start)
    assert [(row.start, row.label, row.labelled_by) for row in first[:4]] == [
        (0.8, 1, "Aiko, Ben"),
        (2.85, 1, "Aiko"),
        (8.98, 0, "Aiko"),
        (12.84, 0, "rule"),
    ]
    assert count_makers(rows) == {"people": 3, "rule": 20, "judge": 0, "unstated": 0}
