"""The steps after the first sitting: a second person, settling, backups, and other commands aimed at a sheet."""

import getpass
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from labelling import KEYS, column, letters, sit, trained_on, write_draft
from mini_corpora import write_audio, write_csv
from speech import DIALOGUE, monologue, write
from valtiming.annotate.naming import next_commands
from valtiming.annotate.sheet import Sheet
from valtiming.cli import main
from valtiming.data_builders.answers.merging import OUTDATED, SECOND_SHEET
from valtiming.data_builders.corpus import read_corpus
from valtiming.files import locked
from valtiming.formats.tables import read_table, write_table

STORED = Path(__file__).with_name("stored-sheets")  # as released versions wrote them, with arbitrary answers
AIKO, BEN, SETTLE = "talks --annotator Aiko", "talks --annotator Ben", "talks/differences.csv --annotator Chie"
AGREE = "data agree talks/labels.csv talks/labels-ben.csv --output talks/differences.csv"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(getpass, "getuser", lambda: "login")


@pytest.fixture(params=["drafted", "recordings alone"])
def talks(request):
    """Four utterances on one channel."""
    table = write_draft(Path("talks"), "metadata.csv")
    if request.param != "drafted":
        table.unlink()
        sit("", f"{AIKO} --channel 0")


@pytest.fixture
def drafted():
    write_draft(Path("talks"), "metadata.csv")


def run(line):
    return main(line.split())


def notes():
    return read_corpus("folder", "talks", ratios=(1, 0, 0)).notes


@pytest.mark.parametrize("option", ["", "--overwrite"])
def test_settled_rows_stay_and_new_differences_join_them(talks, option):
    sit("vv", AIKO), sit("nn", BEN), run(AGREE)
    sit("n", SETTLE)
    sit("..vn", AIKO), sit(".vnn", BEN)
    assert AGREE in next_commands([Path("talks")], Path("talks/labels-ben.csv"))[0]
    assert run(f"{AGREE} {option}") == 0
    assert [round(float(start)) for start in column("talks/differences.csv", "start")] == [3, 15]
    assert letters("talks/differences.csv") == "n."
    assert sit(".v", "talks/differences.csv --annotator Ben").path.name == "differences.csv"
    assert trained_on() == "NVVN"


def test_training_starts_when_two_people_agree_on_every_row(talks, capsys):
    sit("vnvn", AIKO), sit("vnvn", BEN)
    assert run(AGREE) == 0
    assert sit("", SETTLE) is None
    assert "nothing to settle" in capsys.readouterr().err
    assert trained_on() == "VNVN"
    assert run("data check talks --ratios 1 0 0") == 0


def test_a_backup_does_not_undo_a_cleared_or_changed_answer(talks):
    sit("vnvn", AIKO)
    shutil.copy("talks/labels.csv", "talks/labels - Copy.csv")
    assert sit("xv", AIKO).path.name == "labels.csv"
    assert trained_on() == ("nVVN" if Path("talks/metadata.csv").exists() else "VVN")
    assert notes()[SECOND_SHEET] == ["talks/labels - Copy.csv"]


def test_a_copy_whose_labels_were_erased_by_hand_clears_nothing(drafted):
    sit("vnvn", AIKO)
    write_table("talks/b.csv", [row | {"label": ""} for row in read_table("talks/labels.csv").rows])
    assert trained_on() == "VNVN"


def test_people_who_come_to_agree_outrank_a_settled_answer(talks):
    sit("vvvn", AIKO), sit("nnvn", BEN), run(AGREE)
    sit("nn", SETTLE)
    sit("vn", BEN)
    assert trained_on() == "VNVN"
    assert len(notes()[OUTDATED]) == 1


@pytest.mark.parametrize("source", ["talks", "talks/labels.csv", "talks/differences.csv"])
def test_with_no_name_you_are_asked_whose_sheet_to_continue(drafted, capsys, source):
    sit("v", AIKO), sit("n", BEN), run(AGREE)
    assert "talks/differences.csv --annotator NAME" in capsys.readouterr().err
    before = {path: path.read_bytes() for path in Path("talks").glob("*.csv")}
    assert run(f"annotate {source}") == 1
    assert "Add --annotator Aiko or --annotator Ben" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("talks").glob("*.csv")} == before


def test_the_login_name_serves_one_person_and_claims_no_sheet_until_it_answers(drafted):
    sit("", "talks")
    assert sit("", AIKO).path.name == "labels.csv"
    Path("talks/labels.csv").unlink()
    sit("v", "talks"), sit("n", BEN)
    assert letters(sit("", "talks").path) == "v..."


@pytest.mark.parametrize("source", ["talks", "talks/labels.csv", "talks/dialogue.opus"])
@pytest.mark.parametrize("hers", ["", "vn"])
def test_a_second_person_gets_the_same_rows_and_none_of_the_answers(talks, source, hers):
    aiko = sit(hers, AIKO)
    with locked(aiko.path):  # she is still at it
        for _ in range(2):
            ben = sit("", f"{source} --annotator Ben")
            assert ben.path.name == "labels-ben.csv"
            assert column(ben.path, "start") == column(aiko.path, "start")
    assert [ben.hidden(index) for index in range(4)] == [aiko.hidden(index) for index in range(4)]
    assert letters(ben.path) == "...." and "Aiko" not in ben.path.read_text(encoding="utf-8")


def test_a_second_person_gets_the_channel_that_the_first_chose_from_the_drafts():
    shutil.copytree(STORED / "two-people", "talks", ignore=shutil.ignore_patterns("labels*", "diff*"))
    shutil.copy(DIALOGUE, "talks")
    sit("", f"{AIKO} --channel 0")
    assert len(sit("", BEN).rows) == len(sit("", AIKO).rows) == 4
    assert len(sit("", f"{BEN} --channel auto").rows) == 8


def test_a_sheet_is_found_under_any_name_and_no_other_file_is_taken(drafted):
    sit("v", AIKO).path.rename("talks/week 1.csv")
    assert sit("", "talks --annotator AIKO").path.name == "week 1.csv"
    names = [sit("n", f"talks --annotator {name}").path.name for name in ("Ben", "O/K", "O-K")]
    assert names == ["labels.csv", "labels-o_k.csv", "labels-o_k-2.csv"]


def test_a_missing_recording_does_not_stop_the_sheet(drafted, capsys):
    write(Path("talks/more.wav"), monologue(1))
    sit("v...n", "talks talks/more.wav --annotator Aiko")
    Path("talks/dialogue.opus").unlink()
    assert letters(sit(".s", AIKO).path) == "vs..n"
    assert "can only be skipped: " in capsys.readouterr().err


def test_seeing_the_draft_is_remembered_over_a_restart(drafted):
    sheet = sit("v.n", AIKO)
    for index in range(3):
        sheet.reveal(index)
    sit("nv.v", AIKO)
    assert column(sheet.path, "saw_draft") == ["yes", "yes", "after", "no"]


def test_a_sheet_that_is_open_is_not_revised_by_another_command(drafted, capsys):
    sit("vv", AIKO), sit("nn", BEN), run(AGREE)
    with locked(Path("talks/differences.csv")):
        assert run(AGREE) == 1
        assert run("data split talks/differences.csv --split-by utterance --ratios 1 0 0 -o talks/differences.csv") == 1
    assert capsys.readouterr().err.count("already being labelled") == 2


def test_released_sheets_open_whole():
    shutil.copytree(STORED / "two-people", "talks")
    shutil.copy(DIALOGUE, "talks")

    def read():
        return [(row.label, row.labelled_by) for row in read_corpus("folder", "talks", ratios=(1, 0, 0)).rows]

    as_released = [(1, "Aiko, Ben"), (0, "愛子"), (1, "Ben"), (1, "愛子"), (0, "Aiko"), (0, "rule"), (0, "rule")]
    assert read() == as_released
    opened = [sit("", line).path for line in (AIKO, BEN, SETTLE)]
    assert run(AGREE) == 0
    assert [(path.name, letters(path)) for path in opened] == [
        ("labels.csv", "vvsnnv.."),
        ("labels-ben.csv", "vnvv.n.."),
        ("differences.csv", "nv."),
    ]
    for path in opened:
        for name in ("start", "end", "labelled_by", "labelled_at", "saw_draft", "text"):
            assert column(path, name) == column(STORED / "two-people" / path.name, name)
    assert set(column("talks/labels-ben.csv", "drafted_by")) == {"rule"}  # it held Aiko's answers as drafts
    assert read() == as_released


def test_a_released_sheet_that_two_people_share_stays_shared():
    shutil.copytree(STORED / "one-shared", "talks")
    shutil.copy(DIALOGUE, "talks")
    assert sit("..v", BEN).path == sit("", AIKO).path == Path("talks/labels.csv")
    assert column("talks/labels.csv", "labelled_by") == ["Aiko", "Ben", "Ben", ""]
    assert column(sit("", "talks --annotator Chie").path, "end") == column("talks/labels.csv", "end")


class Study:
    """Three people at one corpus, and our own account of what each of them has answered."""

    PEOPLE = ("Aiko", "Ben", "Chie")
    LINES = ("my dog died", "That must be hard.", "we walked daily", "Where to?", "by the river", "I see.")

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.given = {}  # (whether it settles, the utterance, the person) -> (when, the answer)
        self.clock = 0
        self.sheets = {}
        write_audio(Path("talks/talk.wav"), 13)
        self.draft()

    def draft(self):
        shift = self.random.choice([0, 0.1, 0.2])
        said = [(2 * n + shift, 2 * n + 1.5, "ab"[n % 2], text) for n, text in enumerate(self.LINES)]
        write_csv(Path("talks/talk.csv"), "start,end,speaker,text", said)
        only = self.random.choice(["", "", "--only a"])
        assert run(f"data label talks/talk.csv -o talks/metadata.csv --overwrite {only}") == 0

    def label(self, source=None):
        person, settles = self.random.choice(self.PEOPLE), source is not None

        def keys(sheet: Sheet):
            self.clock += 1
            for index, utterance in enumerate(sheet.utterances):
                key = "." if sheet.other_annotator(index) else self.random.choice("vvnnsx..")
                if key == "x" and not sheet.answers[index]:
                    key = "."
                if key != ".":
                    self.given[settles, int(utterance.start // 2), person] = self.clock, KEYS[key]
                yield key

        source = source or self.random.choice(["talks", "talks/metadata.csv", *self.sheets.values()])
        sheet = sit(keys, f"{source} --annotator {person}")
        if not settles:
            assert self.sheets.setdefault(person, sheet.path) == sheet.path

    def settle(self):
        if len(self.sheets) > 1:
            tables = " ".join(map(str, self.random.sample([*self.sheets.values()], 2)))
            if run(f"data agree {tables} -o talks/differences.csv {self.random.choice(['', '--overwrite'])}") == 0:
                self.label("talks/differences.csv")

    def back_up(self):
        if sheet := self.any_sheet():
            shutil.copy(sheet, sheet.with_stem(f"{sheet.stem} - Copy"))

    def split(self):
        table = self.any_sheet() or "talks/metadata.csv"
        run(f"data split {table} --split-by utterance --ratios 1 0 0 -o {table} --overwrite")

    def aim_at_a_sheet(self):
        if (sheet := self.any_sheet()) and letters(sheet):
            commands = ["detect talks/talk.wav", "data label talks/talk.csv", "data split talks/metadata.csv"]
            target = self.random.choice([sheet, f"nope/../{sheet}"])
            assert run(f"{self.random.choice(commands)} --output {target} --overwrite") == 1

    def any_sheet(self):
        return self.random.choice([*self.sheets.values(), *Path("talks").glob("differences.csv")] or [None])

    def check(self):
        held = {}
        for path in [*self.sheets.values(), *Path("talks").glob("differences.csv")]:
            for row in read_table(path).rows:
                if row["label"]:
                    held["opinions" in row, int(float(row["start"]) // 2), row["labelled_by"]] = row["label"]
        assert held == {key: answer for key, (_, answer) in self.given.items() if answer}
        read = read_corpus("folder", "talks", ratios=(1, 0, 0)).rows
        by_people = {int(row.start // 2): row.label for row in read if row.labelled_by != "rule"}
        assert by_people == {n: label for n in range(len(self.LINES)) if (label := self.expected(n)) is not None}

    def expected(self, utterance):
        votes, settled = (
            [entry for key, entry in self.given.items() if key[:2] == (settles, utterance) and entry[1]]
            for settles in (False, True)
        )
        cast = [vote for vote in votes if vote[1] != "skip"]
        agreed_since = settled and len({answer for _, answer in cast}) == 1 and max(cast) > max(settled)
        tally = Counter(answer for _, answer in (votes if agreed_since or not settled else settled))
        return None if tally["validate"] == tally["non-validate"] else int(tally["validate"] > tally["non-validate"])


@pytest.mark.parametrize("seed", range(8))
def test_no_sequence_of_commands_loses_an_answer(seed):
    study = Study(seed)
    steps = [study.label, study.settle, study.draft, study.back_up, study.split, study.aim_at_a_sheet]
    for step in study.random.choices(steps, [4, 3, 1, 1, 1, 1], k=25):
        step()
        study.check()
    assert len(study.given) > 8
