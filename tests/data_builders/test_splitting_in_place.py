"""`valtiming data split X -o X` adds a column, and changes nothing else."""

import json
import re

import pytest

from valtiming.cli import main
from valtiming.formats.tables import read_table

SPLIT = "(?:train|validation|test)"
RECORDS = [{"Speaker": n, "start": 1.5, "label": True, "tags": ["花"], "note": None, "id": "007"} for n in range(3)]


def split(table, *options):
    return main(["data", "split", str(table), "-o", str(table), *options])


@pytest.mark.parametrize(
    ("name", "encoding", "text"),
    [
        ("a.csv", "utf-8", 'Round 2, by Aiko\n\nspeaker,text{,split}\na, =1 {,?}\n,\nb,"x,\n""y"{,?}\nc{,,?}'),
        ("a.csv", "utf-8-sig", "Labels;\r\nspeaker;start{;split}\r\n001;1,50{;?}\r\nb;2{;?}\r\n花;3{;?}\r\n"),
        ("a.csv", "cp932", "話者,text,{,split}\r\n花,,{,?}\r\nb,,{,?}\r\n話者,text,{,split}\r\nc,,{,?}\r\n"),
        ("a.txt", "utf-16", "speaker\ttext{\tsplit}\na\tx{\t?}\nb\ty{\t?}\nc\tz{\t?}\n"),
        ("a.tsv", "utf-8", 'speaker\ttext{\tsplit}\na\t"My cat" ran{\t?}\nb\ty{\t?}\nc\t"z{\t?}\n'),
        ("a.csv", "utf-8", 'text,Split,speaker\n"x,y",{?},a\nx,dev,b\n"x",{?},c\n'),
    ],
)
def test_a_table_of_text_keeps_every_byte(tmp_path, name, encoding, text):
    """What stands in braces is added."""
    table = tmp_path / name
    table.write_bytes(re.sub(r"\{.*?\}", "", text).encode(encoding))
    assert split(table, "--encoding", encoding.removesuffix("-sig")) == 0
    splits = iter(row["split"] for row in read_table(table, encoding).rows if row["split"] != "dev")
    expected = re.sub(r"\?", lambda _: next(splits), re.sub("[{}]", "", text))
    assert table.read_bytes() == expected.encode(encoding)
    assert len(re.findall(f"{SPLIT}|dev", expected)) == 3


@pytest.mark.parametrize(("name", "lines"), [("a.jsonl", True), ("a.json", True), ("a.json", False)])
def test_json_keeps_its_types_and_its_form(tmp_path, name, lines):
    table = tmp_path / name
    table.write_text("\n".join(map(json.dumps, RECORDS)) if lines else json.dumps(RECORDS, indent=2))
    assert main(["data", "split", str(table), "-o", str(tmp_path / "new.json")]) == 0
    assert split(table) == 0
    kept = [*map(json.loads, table.read_text().splitlines())] if lines else json.loads(table.read_text())
    for records in (kept, json.loads((tmp_path / "new.json").read_text("utf-8"))):
        assert {record.pop("split") for record in records} == {"train", "validation", "test"}
        assert json.dumps(records) == json.dumps(RECORDS)


def test_rows_are_deleted_only_with_overwrite(tmp_path):
    table = tmp_path / "a.csv"
    table.write_text("Title\nspeaker,label\na,1\nA and B,1\nb,1\nc,1\n")
    assert split(table, "--drop-shared") == 1
    assert split(table, "--drop-shared", "--overwrite") == 0
    assert re.sub(f",{SPLIT}", "", table.read_text()) == "Title\nspeaker,label,split\na,1\nb,1\nc,1\n"


@pytest.mark.parametrize("seed", "012")
def test_names_that_a_spreadsheet_would_confuse_share_a_split_with_a_note(tmp_path, capsys, seed):
    table = tmp_path / "a.csv"
    table.write_text("speaker,label\n001,1\n1,0\n1.0,0\n2,1\n10,0\n")
    assert split(table, "--seed", seed) == 0
    splits = [row["split"] for row in read_table(table).rows]
    assert len(set(splits[:3])) == 1 and len(set(splits)) == 3
    assert "speakers such as 1 and 001, taken for one" in capsys.readouterr().err
