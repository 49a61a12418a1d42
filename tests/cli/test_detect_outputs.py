"""What `valtiming detect --output` writes, and where."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import openpyxl
import pytest

from saved_talks import TALK, rttm
from speech import monologue, write
from valtiming.cli import main
from valtiming.formats.segments import load_segments
from valtiming.formats.tables import read_table
from valtiming.inference.decision import Decision
from valtiming.inference.output import COLUMNS, render


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(write(tmp_path / "a.wav", monologue(2)), "b.wav")


@pytest.mark.parametrize("name", ["x.tsv", "x.json", "x.XLSX"])
def test_a_table_has_the_format_that_its_name_says(tmp_path, name):
    assert main(["detect", "a.wav", "b.wav", "--output", "x.csv"]) == 0
    assert main(["detect", "a.wav", "b.wav", "--output", name]) == 0
    if name == "x.tsv":
        assert (tmp_path / name).read_text().startswith("\t".join(COLUMNS))
    elif name == "x.json":
        assert [type(row["validate"]) for row in json.loads((tmp_path / name).read_text())] == [bool] * 4
    else:
        assert openpyxl.load_workbook(name).active["D2"].data_type == "n"
    found, expected = (
        [(row["file"], float(row["end"]), row["validate"]) for row in read_table(table).rows]
        for table in (name, "x.csv")
    )
    assert found == expected


@pytest.mark.parametrize("options", ["x.srt", "x.xls", "x.html", "x.xlsx --format eaf", "x.eaf b.wav"])
def test_a_name_that_promises_something_else_is_refused(tmp_path, options):
    assert main(["detect", "a.wav", "--output", *options.split()]) == 1
    assert not list(tmp_path.glob("x.*"))


def test_a_dash_is_standard_output(tmp_path, capsys):
    assert main(["detect", "a.wav", "--format", "jsonl", "--output", "-"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2 and not (tmp_path / "-").exists()


def test_a_closing_slash_makes_a_folder(tmp_path):
    assert main(["detect", "a.wav", "--format", "csv", "--output", "new/"]) == 0
    assert len(read_table(tmp_path / "new" / "a.csv").rows) == 2


@pytest.mark.parametrize(("output", "relative"), [("x.eaf", "./対話 1.wav"), ("out/x.eaf", "../対話 1.wav")])
def test_elan_gets_a_plain_link_and_a_relative_one(tmp_path, output, relative):
    shutil.copy("a.wav", "対話 1.wav")
    assert main(["detect", "対話 1.wav", "--output", output]) == 0
    media = ElementTree.parse(output).find("HEADER/MEDIA_DESCRIPTOR").attrib
    assert (media["MEDIA_URL"], media["RELATIVE_MEDIA_URL"]) == (f"file://{tmp_path}/対話 1.wav", relative)


def test_one_existing_file_stops_all_the_work_until_it_may_be_replaced(tmp_path):
    (tmp_path / "b.TextGrid").write_text("mine")
    command = ["detect", "a.wav", "b.wav", "--format", "textgrid", "--output", "."]
    assert main(command) == 1
    assert not (tmp_path / "a.TextGrid").exists()
    assert main([*command, "--overwrite"]) == 0
    assert "validate" in (tmp_path / "b.TextGrid").read_text()


@pytest.fixture
def one_microphone(tmp_path):
    write("talk.wav", monologue(5, pause=0))
    (tmp_path / "talk.rttm").write_text(rttm())
    return ["detect", "talk.wav", "--segments", "talk.rttm"]


@pytest.mark.parametrize("output", ["x.csv", "x.jsonl", "x.TextGrid", "x.eaf", "x.txt --format audacity"])
def test_a_diarisers_speakers_are_written_and_read_back(one_microphone, output):
    assert main([*one_microphone, "--output", *output.split()]) == 0
    found = load_segments(output.split()[0], audio="talk.wav")
    assert [(segment.speaker, segment.start, segment.end) for segment in found] == [line[:3] for line in TALK]


def test_each_speaker_on_one_microphone_has_a_gap_of_their_own(one_microphone, capsys):
    assert main([*one_microphone, "--threshold", "0", "--min-gap", "20"]) == 0
    header, *rows = (line.split() for line in capsys.readouterr().out.splitlines())
    answers = [(row[header.index("speaker")], row[header.index("decision")]) for row in rows]
    assert answers == [("Aiko", "validate"), ("Ben", "validate"), ("Aiko", "non-validate"), ("Ben", "non-validate")]


def test_the_voice_and_the_words_get_columns_that_move_no_other():
    voice = Decision(0, 0, 1, 0.25, False, voice_probability=0.25)
    both = replace(voice, probability=0.5, words_probability=0.75)
    assert "words" not in render("a.wav", [voice], "table")
    header, *rows = (line.split() for line in render("a.wav", [voice, both], "table").splitlines())
    assert [row[-3:] for row in (header, *rows)] == [
        ["voice", "words", "file"],
        ["0.250", "-", "a.wav"],
        ["0.250", "0.750", "a.wav"],
    ]
    assert render("a.wav", [both], "csv").splitlines() == [
        "file,channel,start,end,probability,validate,emotion,speaker,anger,disgust,fear,joy,neutral,sadness,surprise,"
        "voice_probability,words_probability",
        "a.wav,0,0,1,0.5,False,,,,,,,,,,0.25,0.75",
    ]


def test_redirected_output_is_utf8_whatever_the_code_page():
    command, windows = [sys.executable, "-m", "valtiming", "data", "phrases"], {"PYTHONIOENCODING": "cp1252"}
    assert "大変" in subprocess.run(command, env=os.environ | windows, capture_output=True, check=True).stdout.decode()
