"""The one rule for what may be written over."""

import os
from pathlib import Path

import pytest

from mini_corpora import write_audio
from valtiming import ValTimingError
from valtiming.cli.outputs import check_output, check_outputs
from valtiming.files import replacing, write_text
from valtiming.formats.editing import fill_column
from valtiming.formats.tables import read_table, write_table


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "utf16.TextGrid"])
def test_a_file_is_replaced_only_when_asked(tmp_path, name):
    target = tmp_path / name
    check_output(target, False)
    if name.startswith("utf16"):
        target.write_text("はい, yes", "utf-16")
    else:
        write_table(target, [{"text": "はい"}])
    with pytest.raises(ValTimingError, match=r"exists; .*--overwrite"):
        check_output(target, False)
    check_output(target, True)


def test_a_dash_never_becomes_a_file():
    with pytest.raises(ValTimingError, match="standard output"):
        check_output(Path("-"), True)


def test_what_holds_nothing_needs_no_flag(tmp_path):
    (tmp_path / "empty").touch()
    check_outputs([tmp_path / "empty", Path(os.devnull), tmp_path / "new" / "folder" / "a.csv"], False)


def test_a_recording_is_known_by_its_name_its_link_or_its_content(tmp_path):
    (tmp_path / "link.csv").symlink_to(write_audio(tmp_path / "a.wav"))
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "a.wav")
    (tmp_path / "take.001").write_bytes((tmp_path / "a.wav").read_bytes()[44:])
    for name in ("a.wav", "new.WAV", "new.mov", "link.csv", "hard.csv", "take.001"):
        with pytest.raises(ValTimingError, match="is a recording"):
            check_output(tmp_path / name, True)


def test_an_input_is_known_under_any_name(tmp_path):
    (tmp_path / "a.csv").write_text("start,end\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "a.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "a.csv")
    for name in ("a.csv", "link.csv", "hard.csv"):
        with pytest.raises(ValTimingError, match="is an input"):
            check_output(tmp_path / name, True, [tmp_path / "a.csv"])


def test_what_cannot_be_written_is_refused_with_its_cause(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    (tmp_path / "a.csv").chmod(0o444)
    for name, cause in [("a.csv", "read-only"), ("a.csv/b.csv", "is a file, not a folder"), (".", "is a folder")]:
        with pytest.raises(ValTimingError, match=cause):
            check_output(tmp_path / name, True)


def test_all_outputs_are_looked_at_together(tmp_path):
    for name in "bc":
        (tmp_path / name).write_text("mine")
    with pytest.raises(ValTimingError, match="b and 1 more of the outputs exist"):
        check_outputs([tmp_path / name for name in "abc"], False)
    with pytest.raises(ValTimingError, match="written twice"):
        check_outputs([tmp_path / "a", tmp_path / "x" / ".." / "a"], True)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.xlsx", "utf16.txt", "broken.csv"])
def test_no_writer_replaces_a_sheet_even_without_asking_first(tmp_path, name):
    sheet = tmp_path / name
    write_table(sheet, [{"Labelled At": "today", "file_name": "a.wav", "label": 1, "labelled_by": "愛子"}])
    if name.startswith("utf16"):
        sheet.write_text(sheet.read_text("utf-8-sig"), "utf-16")
    elif name.startswith("broken"):
        sheet.write_bytes(sheet.read_bytes() + b'"\xff')
    before = sheet.read_bytes()
    with pytest.raises(ValTimingError, match="holds people's answers"):
        write_table(tmp_path / "nope" / ".." / name, [{"label": 0}])
    assert sheet.read_bytes() == before


def test_words_about_labelling_make_no_sheet(tmp_path):
    write_text(tmp_path / "a.csv", "text,labelled_by\nIt was labelled at noon,rule\nlabelled at once,rule\n")
    write_text(tmp_path / "a.csv", "replaced")
    assert (tmp_path / "a.csv").read_text() == "replaced"


def test_a_sheet_gains_a_column_but_loses_no_row(tmp_path):
    write_table(sheet := tmp_path / "a.csv", [{"label": label, "labelled_at": "today"} for label in (0, 1)])
    with pytest.raises(ValTimingError, match="holds people's answers"):
        fill_column(read_table(sheet), "split", {2: "test", 3: None})
    fill_column(read_table(sheet), "split", {2: "test", 3: "train"})
    assert [(row["label"], row["split"]) for row in read_table(sheet).rows] == [("0", "test"), ("1", "train")]


def test_a_folder_takes_an_empty_ones_place_under_the_rules_of_windows(tmp_path, monkeypatch):
    def as_on_windows(source, target, replace=os.replace):
        if os.path.isdir(target):
            raise PermissionError(5, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    (folder := tmp_path / "model").mkdir()
    with replacing(folder) as scratch:
        write_text(scratch / "config.json", "first")
    with pytest.raises(OSError, match="not empty"), replacing(folder) as scratch:
        write_text(scratch / "config.json", "second")
    assert (folder / "config.json").read_text() == "first"
