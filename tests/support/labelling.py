"""A drafted table, and ways to start the labelling page on it."""

import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from unittest.mock import patch

from playwright.sync_api import expect

from speech import DIALOGUE
from valtiming.annotate.server import LabellingServer
from valtiming.cli import main
from valtiming.data_builders.corpus import read_corpus
from valtiming.formats.tables import read_table

KEYS = {"v": "validate", "n": "non-validate", "s": "skip", "x": None}
EXTRAS = ("torch", "transformers", "datasets", "pandas", "scipy", "sklearn", "librosa")
DRAFT = """file_name,start,end,channel,speaker,label,labelled_by,text,reply,Room
dialogue.opus,2.85,5.68,0,ann,non-validate,rule,<b>Monday</b>,And then?,=A1
dialogue.opus,8.98,12.04,0,ann,validate,rule,ひどかった,That is hard.,2
dialogue.opus,15.48,18.47,0,ann,validate,rule,Useless,Anyone would be.,3
dialogue.opus,22.17,24.44,0,ann,non-validate,rule,Thursday,Fine.,4
"""


def write_draft(folder, name="draft.csv"):
    folder.mkdir(exist_ok=True)
    shutil.copy(DIALOGUE, folder)
    (folder / name).write_text(DRAFT, encoding="utf-8")
    return folder / name


def column(path, name):
    return [row[name] for row in read_table(path).rows]


@contextmanager
def annotating(*arguments):
    """The command's address. It runs as in the plain install, and is killed without warning at the end."""
    code = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS})); from valtiming.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "annotate", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def serving(views):
    with LabellingServer(views) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def listen(page, row):
    """Play the row, counted from 1, until it can be answered."""
    expect(page.locator("#row")).to_have_value(str(row))
    page.locator("#play").click()
    if page.locator("#play-alone").is_enabled():
        page.keyboard.press("u")
    expect(page.locator("[data-answer=skip]")).to_be_enabled()


def answer(page, row, key):
    listen(page, row)
    with page.expect_response("**/answer/**"):
        page.keyboard.press(key)


def sit(keys, line):
    """Run `valtiming annotate LINE`, press a key on each row in turn, and return the sheet. A dot presses none."""
    sheets = []

    def press(server):
        sheets.append(sheet := server.views.sheet)
        for index, key in enumerate(keys(sheet) if callable(keys) else keys):
            if key != ".":
                sheet.answer(index, KEYS[key], sheet.versions[index])

    with patch.object(LabellingServer, "serve_forever", press):
        assert main(["annotate", *line.split()]) == 0
    return sheets[0] if sheets else None


def letters(path):
    return "".join(label[:1] or "." for label in column(path, "label"))


def trained_on(source="talks"):
    """The labels that training reads, in time order. A capital is a person's."""
    corpus = read_corpus("folder", source, ratios=(1, 0, 0))
    assert [problem for problem in corpus.problems if "only one class" not in problem] == []
    rows = sorted(corpus.rows, key=lambda row: row.start)
    return "".join(("nv" if row.labelled_by == "rule" else "NV")[row.label] for row in rows)
