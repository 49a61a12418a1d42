import json
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.client import HTTPConnection

import numpy as np
import pytest
from playwright.sync_api import expect

from browsing import chromium, visit
from speech import DIALOGUE, RATE, monologue, silence, write
from valtiming import ValTimingError
from valtiming.annotate import sheet as sheet_module
from valtiming.annotate.listening import excerpt
from valtiming.annotate.server import LabellingServer
from valtiming.annotate.sheet import Sheet, locked
from valtiming.annotate.sources import default_output, prepare
from valtiming.cli import main
from valtiming.data_builders.schema import Row
from valtiming.formats.tables import read_table
from valtiming.train.data.corpora import load_splits
from valtiming.train.recipes.settings import Data

DRAFT = """file_name,start,end,channel,speaker,label,labelled_by,text,reply,Room
dialogue.opus,2.85,5.68,0,ann,non-validate,rule,<b>Monday</b>,And then?,=A1
dialogue.opus,8.98,12.04,0,ann,validate,rule,ひどかった,That is hard.,2
dialogue.opus,15.48,18.47,0,ann,validate,rule,Useless,Anyone would be.,3
dialogue.opus,22.17,24.44,0,ann,non-validate,rule,Thursday,Fine.,4
"""


@pytest.fixture
def draft(tmp_path):
    shutil.copy(DIALOGUE, tmp_path)
    (tmp_path / "draft.csv").write_text(DRAFT, encoding="utf-8")
    return tmp_path / "draft.csv"


@pytest.fixture
def sheet(draft):
    prepare([draft], default_output(draft))
    return Sheet(default_output(draft), "Aiko")


def column(path, name):
    return [row[name] for row in read_table(path).rows]


@contextmanager
def annotating(*arguments):
    """The command, killed without warning at the end."""
    command = [sys.executable, "-m", "valtiming", "annotate", *map(str, arguments), "--annotator", "Aiko"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def test_three_labels_survive_a_kill(draft):
    labels = draft.with_name("labels.csv")
    with chromium() as browser:
        with annotating(draft) as address, visit(browser, address) as page:
            expect(page.locator("#text")).to_have_text("<b>Monday</b>")
            for done, key in enumerate("nvs"):
                expect(page.locator("#done")).to_have_text(f"{done} / 4")
                expect(page.locator("#draft")).to_be_hidden()
                assert not any(reply in page.content() for reply in ("And then?", "Anyone would be."))
                if key == "v":
                    page.keyboard.press("d")
                    expect(page.locator("#reply")).to_have_text("That is hard.")
                page.keyboard.press(key)
            expect(page.locator("#done")).to_have_text("3 / 4")
        assert column(labels, "label") == ["non-validate", "validate", "skip", ""]
        assert column(labels, "labelled_by") == ["Aiko", "Aiko", "Aiko", ""]
        assert column(labels, "saw_draft") == ["no", "yes", "no", ""]

        with annotating(draft) as address, visit(browser, address, locale="ja-JP") as page:
            expect(page.locator("#done")).to_have_text("3 / 4")
            expect(page.locator("#text")).to_have_text("Thursday")
            page.get_by_role("button", name="元に戻す").click()
            expect(page.locator("#done")).to_have_text("2 / 4")
            labels.write_bytes(labels.read_bytes() + b"\n")
            page.keyboard.press("v")
            expect(page.locator("#alert")).to_contain_text("changed by another program")
    assert column(labels, "label") == ["non-validate", "validate", "", ""]
    assert draft.read_text(encoding="utf-8") == DRAFT


def test_drafts_and_other_columns_are_kept_apart_from_answers(sheet):
    assert column(sheet.path, "label") == [""] * 4
    assert column(sheet.path, "draft_label") == ["non-validate", "validate", "validate", "non-validate"]
    assert column(sheet.path, "drafted_by") == ["rule"] * 4
    assert column(sheet.path, "room")[0] == "=A1"
    assert default_output(sheet.path) == sheet.path


def test_training_reads_the_table_with_skipped_and_unanswered_rows(tmp_path):
    for name in "abc":
        write(tmp_path / "talks" / f"{name}.wav", monologue(3))
    output = default_output(tmp_path / "talks")
    prepare([tmp_path / "talks"], output)
    sheet = Sheet(output, "Aiko")
    for index in range(8):
        sheet.answer(index, ("validate", "non-validate", "skip")[index % 3])
    splits = load_splits(Data(dir=str(tmp_path / "talks")))
    assert [[row.label for row in rows] for rows in splits.values()] == [[1, 0]] * 3


def test_new_recordings_are_added_and_answers_kept(tmp_path):
    output = tmp_path / "labels.csv"
    write(tmp_path / "b.wav", monologue(2))
    prepare([tmp_path], output)
    Sheet(output, "Aiko").answer(0, "validate")
    write(tmp_path / "a.wav", monologue(1))
    prepare([tmp_path], output, speakers={(str(tmp_path / "a.wav"), 0): "ann"})
    assert column(output, "file_name") == ["b.wav", "b.wav", "a.wav"]
    assert column(output, "label") == ["validate", "", ""]
    assert column(output, "speaker") == ["", "", "ann"]


def test_undo_takes_back_only_ones_own_answers(sheet):
    sheet.answer(0, "validate")
    other = Sheet(sheet.path, "Ben")
    other.answer(1, "skip")
    other.undo()
    other.undo()
    assert column(sheet.path, "labelled_by") == ["Aiko", "", "", ""]


def test_an_answer_that_is_not_saved_does_not_count(sheet, monkeypatch):
    sheet.answer(0, "validate")
    with pytest.raises(ValTimingError, match="no longer the current"):
        sheet.answer(0, "skip")
    monkeypatch.setattr(sheet_module, "write_table", lambda *_: open(sheet.path.parent))  # noqa: SIM115
    with pytest.raises(OSError):
        sheet.answer(1, "skip")
    assert sheet.current == 1
    assert [row["label"] for row in sheet.rows] == column(sheet.path, "label") == ["validate", "", "", ""]


def test_the_lead_in_has_everyone_and_the_utterance_only_its_speaker(tmp_path):
    path = write(tmp_path / "two.wav", np.stack([silence(10) + 0.1, silence(10) + 0.3]))
    heard = excerpt(Row(str(path), "", start=5, end=6, channel=0), context=2)
    assert heard == pytest.approx(np.repeat([0.4, 0.4, 0.1], RATE), abs=1e-3)
    assert len(excerpt(Row(str(path), "", start=1, end=2), context=4)) == 2 * RATE
    assert len(excerpt(Row(str(path), ""), context=4)) == 10 * RATE


def test_only_the_printed_address_reads_or_answers(sheet):
    with LabellingServer(sheet) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def ask(method, path):
            connection = HTTPConnection(*server.server_address)
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read()

        assert server.server_address[0] == "127.0.0.1"
        for path in ("/", "/state", "/wrong/state", "/wrong/audio/0", "//answer/0/validate", "/wrong/answer/0/skip"):
            assert ask("GET", path)[0] == ask("POST", path)[0] == 403
        for route in ("audio/4", "audio/-1", "audio/../draft.csv", "../draft.csv", "answer/0/validate"):
            assert ask("GET", f"/{server.secret}/{route}")[0] == 404
        assert ask("POST", f"/{server.secret}/answer/0/maybe")[0] == 409
        assert ask("GET", f"/{server.secret}/audio/0")[1].startswith(b"RIFF")
        assert "And then?" not in str(json.loads(ask("GET", f"/{server.secret}/state")[1]))
        server.shutdown()
    assert column(sheet.path, "label") == [""] * 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing.wav", "nothing.wav: no such file"),
        ("draft.csv --output draft.csv", "not a table of answers"),
        ("draft.csv --output labels.xlsx", "saved as .csv"),
        ("lost.csv", "lost.csv:2: missing audio"),
        ("quiet.wav", "no speech found"),
        ("dialogue.opus --channel 2", "dialogue.opus: no channel 2"),
        ("draft.csv --annotator rule", "--annotator needs a name"),
        ("draft.csv --output busy.csv", "already being labelled"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(draft, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(draft.parent)
    write("quiet.wav", silence(1))
    draft.with_name("lost.csv").write_text("file_name\ngone.wav\n")
    with locked(draft.with_name("busy.csv")):
        assert main(["annotate", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert draft.read_text(encoding="utf-8") == DRAFT
    assert not draft.with_name("labels.csv").exists()
