import datetime
import json
import unicodedata

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mini_corpora import write_audio
from valtiming import ValTimingError
from valtiming.data_builders.corpus import read_corpus
from valtiming.data_builders.values import parse_label
from valtiming.formats.tables import read_table, write_table
from valtiming.formats.values import parse_time

CLEAN = "file_name,start,end,speaker,label\n音声/がっこう.wav,0.5,1.25,花子,1\n音声/がっこう.wav,61.5,62,花子,0\n"
SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".5", ",5").replace(".25", ",25"),
    "header case": CLEAN.replace("file_name,start,end,speaker,label", "File Name,START,End Time, Speaker ,LABEL"),
    "title": "Labels, second round\n\n" + CLEAN,
    "title that is a column's name": "Label\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("花子,1\n", "花子,1\nfile_name,start,end,speaker,label\n"),
    "clock times": CLEAN.replace("0.5,1.25", '"00:00:00,500","00:00:01,250"').replace("61.5,62", "1:01.5,0:01:02"),
    "backslashes": CLEAN.replace("/", "\\"),
    "a Windows machine's paths": CLEAN.replace("音声/", "C:\\Users\\me\\corpus\\音声\\").replace(".wav", ".WAV"),
    "decomposed kana": unicodedata.normalize("NFD", CLEAN),
    "true and false": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",False\n"),
    "words": CLEAN.replace(",1\n", ",Validate\n").replace(",0\n", ",non-validate\n"),
    "floats": CLEAN.replace(",1\n", ",1.0\n").replace(",0\n", ",0.0\n"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    write_audio(folder / "音声" / "がっこう.wav", 63)
    return folder


def assert_reads_as_clean(table, **options):
    corpus = read_corpus("folder", table, ratios=(1, 0, 0), **options)
    audio = str(table.parent / "音声" / "がっこう.wav")
    assert corpus.problems == []
    assert [(row.audio, row.start, row.end, row.speaker, row.label) for row in corpus.rows] == [
        (audio, 0.5, 1.25, "花子", 1),
        (audio, 61.5, 62.0, "花子", 0),
    ]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it_gives_the_clean_result(folder, variant):
    (folder / "t.csv").write_bytes(VARIANTS[variant].encode())
    assert_reads_as_clean(folder / "t.csv")


def test_cp932_needs_its_encoding_and_the_error_says_so(folder):
    (folder / "t.csv").write_bytes(CLEAN.encode("cp932"))
    assert "cp932" in read_corpus("folder", folder / "t.csv").problems[0]
    assert_reads_as_clean(folder / "t.csv", encoding="cp932")


def test_json_lines(folder):
    common = {"file_name": "音声/がっこう.wav", "speaker": "花子"}
    records = [common | {"start": 0.5, "end": 1.25, "label": True}, common | {"start": 61.5, "end": 62, "Label": 0}]
    (folder / "t.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    assert_reads_as_clean(folder / "t.jsonl")


def test_a_workbook_with_notes_a_title_time_cells_and_a_merged_speaker(folder):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    sheet.append(["Labels"])
    sheet.append(["file_name", "start", "end", "speaker", "label"])
    sheet.append(["音声/がっこう.wav", 0.5, 1.25, "花子", True])
    sheet.append(["音声/がっこう.wav", datetime.time(0, 1, 1, 500_000), 62, None, 0])
    sheet.merge_cells("D3:D4")
    book.save(folder / "t.xlsx")
    assert_reads_as_clean(folder / "t.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "start,end\n0,5,1,5\n", r"t.csv:2: 4 cells under a header of 2"),
        ("t.csv", "label,Label\n1,0\n", "two columns"),
        ("t.csv", 'text,label\n"open,1\nmore,0\n', r"t.csv:2: a quotation mark"),
        ("t.jsonl", '{"label": 1}\n{oops\n', r"t.jsonl:2: not valid JSON"),
        ("t.jsonl", "3\n", "expected an object"),
        ("t.xlsx", "text", "cannot be read as an xlsx"),
        ("t.xls", "text", "save it as .xlsx"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValTimingError, match=message):
        read_table(tmp_path / name)


def test_row_numbers_are_those_of_the_file(tmp_path):
    (tmp_path / "t.csv").write_text('Title\n\ntext,label\n"two\nlines",1\n\nlast,0\n')
    assert read_table(tmp_path / "t.csv").lines == [4, 7]


@pytest.mark.parametrize("text", ["2", "maybe", "0.5", "-1", "10", "validate?"])
def test_an_unknown_label_is_never_zero(text):
    with pytest.raises(ValTimingError, match="unknown label"):
        parse_label(text)


@pytest.mark.parametrize("text", ["-1", "inf", "1e999", "1.234,5", "1:75", "soon"])
def test_what_is_not_a_time_is_refused(text):
    with pytest.raises(ValTimingError, match="not a time"):
        parse_time(text)


def test_formulas_stay_text(tmp_path):
    rows = [{"=name": text, "n": -1.5} for text in ["=1+1", "+cmd", "-cmd", "@SUM(A1)"]]
    write_table(tmp_path / "t.csv", rows)
    assert (tmp_path / "t.csv").read_text() == "'=name,n\n'=1+1,-1.5\n'+cmd,-1.5\n'-cmd,-1.5\n'@SUM(A1),-1.5\n"
    write_table(tmp_path / "t.xlsx", rows)
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {"s"}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json", ".xlsx"])
@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(texts=st.lists(st.text("'=+-@＝\"1aあ,;|\t\n ").map(str.strip), min_size=1, max_size=8))
def test_what_is_written_reads_back_unchanged(folder, suffix, texts):
    rows = [{"label": "1", "text": text} for text in [*texts, "=A1", "'=A1", "'-1", "'tis"]]
    write_table(folder / f"out{suffix}", rows)
    assert read_table(folder / f"out{suffix}").rows == rows


def test_excel_is_told_that_japanese_is_utf8(tmp_path):
    write_table(tmp_path / "t.csv", [{"text": "はい"}])
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.timeout(20)
@pytest.mark.parametrize("far", ["Z1048576", "XFD1048576", "XFD3"])
def test_a_coloured_cell_far_out_costs_nothing(tmp_path, far):
    book = openpyxl.Workbook()
    book.active.append(["speaker", "label"])
    book.active.append(["a", 1, None, "a remark"])
    book.active[far].fill = openpyxl.styles.PatternFill("solid", "FFFF00")
    book.active.merged_cells.add("A2:A1048575")
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").rows == [{"speaker": "a", "label": "1", "column_4": "a remark"}]


@pytest.mark.parametrize(
    "texts", [['"My cat" ran', "no"], ['"My cat', "no"], ['"My cat', "no", 'ran away"'], ['a 5" nail', '"so']]
)
def test_a_quotation_mark_in_a_tsv_that_quotes_nothing_is_text(tmp_path, texts):
    (tmp_path / "t.tsv").write_text("start\tend\ttext\n" + "".join(f"0\t1\t{text}\n" for text in texts))
    assert [row["text"] for row in read_table(tmp_path / "t.tsv").rows] == texts


@pytest.mark.parametrize("name", ["t.xls", "t.TextGrid", "t.html"])
def test_a_table_is_not_written_under_another_formats_name(tmp_path, name):
    with pytest.raises(ValTimingError, match="a table is written as"):
        write_table(tmp_path / name, [{"label": 1}])
