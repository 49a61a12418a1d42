import json
import shlex
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

from labelling import DRAFT, column, serving, sit, write_draft
from speech import RATE, monologue, silence, write
from valtiming.annotate import sheet as sheet_module
from valtiming.annotate import sources
from valtiming.annotate.listening import excerpt
from valtiming.annotate.naming import next_commands
from valtiming.annotate.sheet import Refusal, Sheet
from valtiming.annotate.sources import prepare
from valtiming.annotate.views import Views
from valtiming.cli import main
from valtiming.data_builders.corpus import read_corpus
from valtiming.data_builders.schema import Row
from valtiming.files import locked
from valtiming.train.recipes.loading import load_recipe


@pytest.fixture
def draft(tmp_path):
    return write_draft(tmp_path)


@pytest.fixture
def sheet(draft):
    prepare([draft], draft.with_name("labels.csv"))
    return Sheet(draft.with_name("labels.csv"), "Aiko")


def test_drafts_and_other_columns_are_kept_apart_from_answers(sheet):
    assert column(sheet.path, "label") == [""] * 4
    assert column(sheet.path, "draft_label") == ["non-validate", "validate", "validate", "non-validate"]
    assert column(sheet.path, "drafted_by") == ["rule"] * 4
    assert column(sheet.path, "room")[0] == "=A1"


def test_training_reads_the_table_with_skipped_and_unanswered_rows(tmp_path):
    for name in "abc":
        write(tmp_path / f"{name}.wav", monologue(3))
    prepare([tmp_path], tmp_path / "labels.csv")
    sheet = Sheet(tmp_path / "labels.csv", "Aiko")
    for index in range(8):
        sheet.answer(index, ("validate", "non-validate", "skip")[index % 3], 0)
    corpus = read_corpus("folder", tmp_path)
    assert [row.label for row in corpus.rows] == [1, 0] * 3
    assert len({row.split for row in corpus.rows}) == 3


def test_new_recordings_and_speakers_are_added_and_nothing_is_cut_twice(tmp_path, monkeypatch):
    output = tmp_path / "labels.csv"
    write(tmp_path / "b.wav", monologue(2))
    prepare([tmp_path], output)
    Sheet(output, "Aiko").answer(0, "validate", 0)
    write(tmp_path / "a.wav", monologue(1))
    prepare([tmp_path], output)
    monkeypatch.delattr(sources, "find_utterances")
    prepare([tmp_path], output, speakers={(str(tmp_path / "b.wav"), 0): "ben"})
    assert column(output, "file_name") == ["b.wav", "b.wav", "a.wav"]
    assert column(output, "label") == ["validate", "", ""]
    assert column(output, "speaker") == ["ben", "ben", ""]


def test_a_draft_and_a_second_channel_join_a_recording_that_is_listed(draft):
    output, recording = draft.with_name("labels.csv"), draft.with_name("dialogue.opus")
    prepare([recording], output, channel=0, speakers={(str(recording), 0): "ann", (str(recording), 1): "ben"})
    Sheet(output, "Aiko").answer(0, "validate", 0)
    heard = column(output, "end")[0]
    prepare([draft], output)
    assert column(output, "draft_label") == ["non-validate", "validate", "validate", "non-validate"]
    assert column(output, "end") == [heard, "12.04", "18.47", "24.44"]
    prepare([recording], output, channel=1)
    prepare([recording, draft], output, silence=0.5)
    assert column(output, "channel") == ["0"] * 4 + ["1"] * 4
    assert column(output, "label") == ["validate"] + [""] * 7


def test_a_folders_table_gives_the_channel_asked_for_or_has_it_cut(tmp_path, caplog):
    write_draft(tmp_path, "metadata.csv")
    write(tmp_path / "new.wav", monologue(1))
    prepare([tmp_path], tmp_path / "labels.csv", channel=1)
    assert column(tmp_path / "labels.csv", "channel") == ["1"] * 4
    assert "does not list, left out unless you name them: 1" in caplog.text


def test_a_table_of_the_users_own_called_labels_is_taken_as_drafts(tmp_path):
    table = write_draft(tmp_path, "labels.csv")
    sit("v", f"{tmp_path} --annotator Aiko")
    assert [row.label for row in read_corpus("folder", tmp_path).rows] == [1, 1, 1, 0]
    assert table.read_text(encoding="utf-8") == DRAFT


def test_another_persons_answer_cannot_be_changed(sheet):
    sheet.answer(0, "validate", 0)
    other = Sheet(sheet.path, "Ben")
    other.answer(1, "skip", 0)
    with pytest.raises(Refusal, match="Aiko's answer"):
        other.answer(0, None, 0)
    assert (other.history, column(sheet.path, "labelled_by")) == ([1], ["Aiko", "Ben", "", ""])


def test_an_answer_that_is_not_saved_does_not_count(sheet, monkeypatch):
    sheet.answer(0, "validate", 0)
    monkeypatch.setattr(sheet_module, "write_sheet", lambda *_: open(sheet.path.parent))  # noqa: SIM115
    with pytest.raises(Refusal, match="cannot be written"):
        sheet.answer(1, "skip", 0)
    assert sheet.answers == ["validate", None, None, None]
    assert column(sheet.path, "label") == ["validate", "", "", ""]


@pytest.mark.parametrize(
    ("inputs", "output", "data"),
    [
        (["my talks"], "my talks/labels.csv", "'my talks'"),
        (["my talks/draft.csv"], "my talks/labels.csv", "'my talks/draft.csv'"),
        (["my talks"], "mine.csv", "'my talks' mine.csv"),
        (["my talks/dialogue.opus"], "my talks/labels.csv", "'my talks/labels.csv'"),
    ],
)
def test_the_next_command_reads_the_answers(tmp_path, monkeypatch, inputs, output, data):
    monkeypatch.chdir(tmp_path)
    write_draft(Path("my talks"))
    inputs, output = list(map(Path, inputs)), Path(output)
    prepare(inputs, output)
    Sheet(output, "Aiko").answer(0, "validate", 0)
    check, train = next_commands(inputs, output)
    assert check == f"valtiming data check {data}"
    for source in (shlex.split(data), load_recipe("small", shlex.split(train)[5:]).timing.data.dir):
        assert read_corpus("folder", source).rows[0].labelled_by == "Aiko"


def test_the_lead_in_has_everyone_and_the_utterance_only_its_speaker(tmp_path):
    path = write(tmp_path / "two.wav", np.stack([silence(10) + 0.1, silence(10) + 0.3]))
    heard = excerpt(Row(str(path), "", start=5, end=6, channel=0), context=2)
    assert heard == pytest.approx(np.repeat([0.4, 0.4, 0.1], RATE), abs=1e-3)
    assert len(excerpt(Row(str(path), "", start=1, end=2), context=4)) == 2 * RATE
    assert len(excerpt(Row(str(path), ""), context=4)) == 10 * RATE


def test_only_the_printed_address_reads_or_answers(sheet):
    with serving(Views(sheet)) as server:

        def ask(method, path):
            connection = HTTPConnection(*server.server_address)
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read()

        assert server.server_address[0] == "127.0.0.1"
        for path in ("/", "/row/0", "/wrong/row/0", "/wrong/audio/0", "//answer/0/0/skip", "/wrong/answer/0/0/skip"):
            assert ask("GET", path)[0] == ask("POST", path)[0] == 403
        for route in ("audio/4", "audio/-1", "audio/../draft.csv", "../draft.csv", "answer/0/0/validate"):
            assert ask("GET", f"/{server.secret}/{route}")[0] == 404
        assert ask("POST", f"/{server.secret}/answer/0/0/maybe")[0] == 404
        assert ask("GET", f"/{server.secret}/audio/0")[1].startswith(b"RIFF")
        assert "And then?" not in str(json.loads(ask("GET", f"/{server.secret}/row/0")[1]))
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
        ("draft.csv --annotator Judge", "--annotator needs a name"),
        ("draft.csv --output dialogue.opus", "is a recording"),
        ("dialogue.opus --channel mix --speakers who.csv", "does not fit what it holds"),
        ("draft.csv --speakers others.csv", "names none of these recordings"),
        ("draft.csv --output busy.csv", "already being labelled"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(draft, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(draft.parent)
    write("quiet.wav", silence(1))
    draft.with_name("lost.csv").write_text("file_name\ngone.wav\n")
    draft.with_name("who.csv").write_text("file_name,channel,speaker\ndialogue.opus,0,ann\ndialogue.opus,1,ben\n")
    draft.with_name("others.csv").write_text("file_name,channel,speaker\nquiet.wav,0,ann\n")
    with locked(draft.with_name("busy.csv")):
        assert main(["annotate", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert draft.read_text(encoding="utf-8") == DRAFT
    assert not draft.with_name("labels.csv").exists()
