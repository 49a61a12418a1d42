import json

import pytest
from praatio import textgrid
from pympi.Elan import Eaf

from mini_corpora import write_audio, write_csv, write_textgrid
from valtiming import Decision, ValTimingError
from valtiming.audio.segments import Segment
from valtiming.data_builders.corpus import read_corpus
from valtiming.formats.segments import load_segments
from valtiming.inference.output import FORMATS, render

DECISIONS = [
    Decision(0, 0.0, 1.234, 0.83, True),
    Decision(1, 1.0, 2.007, 0.1, False),
    Decision(0, 1.1, 3.0, 0.2, False),  # a user's own segments may overlap on one channel
    Decision(0, 3.0, 4.567, 0.9, True, "sadness"),
]


def write(tmp_path, format, decisions=DECISIONS):
    path = tmp_path / f"会話{FORMATS[format]}"
    path.write_text(render(write_audio(tmp_path / "会話.wav", 5, channels=2), decisions, format), "utf-8")
    return path


@pytest.mark.parametrize("format", ["jsonl", "csv", "textgrid", "eaf", "audacity"])
def test_what_detect_writes_reads_back_with_the_same_times(tmp_path, format):
    assert load_segments(write(tmp_path, format)) == [Segment(d.channel, d.start, d.end) for d in DECISIONS]


@pytest.mark.parametrize("format", ["csv", "textgrid", "eaf", "audacity"])
def test_no_decisions_read_back_as_none(tmp_path, format):
    assert load_segments(write(tmp_path, format, [])) == []


@pytest.mark.parametrize("format", ["csv", "textgrid", "eaf", "audacity"])
def test_what_detect_writes_can_be_corrected_and_trained_on(tmp_path, format):
    corpus = read_corpus("folder", write(tmp_path, format), label_column="validate", ratios=(1, 0, 0))
    assert corpus.problems == []
    assert {(row.channel, row.start, row.end, row.label, row.speaker) for row in corpus.rows} == {
        (d.channel, d.start, d.end, d.validate, None) for d in DECISIONS
    }


def test_a_textgrid_is_as_long_as_its_recording(tmp_path):
    assert textgrid.openTextgrid(str(write(tmp_path, "textgrid")), False).maxTimestamp == 5


def test_rows_for_programs_and_people():
    assert json.loads(render("a.wav", DECISIONS[:1], "jsonl")) == {
        "file": "a.wav", "channel": 0, "start": 0.0, "end": 1.234, "probability": 0.83, "validate": True,
        "emotion": None, "emotions": None, "speaker": None, "voice_probability": None, "words_probability": None,
    }  # fmt: skip
    assert render("=a.wav", DECISIONS[:1], "csv", header=False) == "'=a.wav,0,0.0,1.234,0.83,True,,,,,,,,,,,\n"
    header, row = render("a.wav", DECISIONS[:1], "table").splitlines()
    assert row.split() == ["0", "0.00", "1.23", "0.830", "validate", "-", "a.wav"]
    assert header.index("decision") == row.index("validate")
    with pytest.raises(ValTimingError, match="unknown format"):
        render("a.wav", [], "xml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_tier_must_be_chosen_where_several_could_be_meant(tmp_path, encoding):
    path = write_textgrid(tmp_path / "a.TextGrid", {"音": [(0, 1, "a"), (1, 2, "")], "B": [(3, 4, "b")]})
    path.write_text(path.read_text("utf-8"), encoding)
    with pytest.raises(ValTimingError, match="which of the tiers 音, B"):
        load_segments(path)
    assert load_segments(f"{path}#音") == [Segment(None, 0, 1)]
    assert len(load_segments(f"{path}#音,B")) == 2
    with pytest.raises(ValTimingError, match="no interval tier is called 'C'"):
        load_segments(f"{path}#C")


def test_elan_labels_on_a_dependent_tier_with_a_media_origin(tmp_path):
    document = Eaf()
    document.add_linked_file(str(write_audio(tmp_path / "a.wav", 5)), time_origin=500)
    document.add_linguistic_type("note", "Symbolic_Association", timealignable=False)
    document.add_tier("speech", part="Aiko")
    document.add_tier("timing", "note", parent="speech", part="Aiko")
    for start, label in [(0, "validate"), (2000, "non-validate")]:
        document.add_annotation("speech", start, start + 1000, "words")
        document.add_ref_annotation("timing", "speech", start + 1, label)
    document.to_file(tmp_path / "a.eaf")
    assert load_segments(tmp_path / "a.eaf") == [Segment(None, 0.5, 1.5), Segment(None, 2.5, 3.5)]
    rows = read_corpus("folder", tmp_path, ratios=(1, 0, 0)).rows
    assert [(row.start, row.speaker, row.label) for row in rows] == [(0.5, "Aiko", 1), (2.5, "Aiko", 0)]


def test_a_table_of_several_recordings_gives_the_segments_of_one(tmp_path):
    table = write_csv(tmp_path / "s.csv", "file,start,end", [("x/a.wav", 0, 1), ("y/a.wav", 2, 3), ("b.wav", 4, 5)])
    assert load_segments(table, audio=tmp_path / "y" / "a.wav") == [Segment(None, 2, 3)]
    for audio in (None, "a.wav", "c.wav"):
        with pytest.raises(ValTimingError, match="covers 3 recordings"):
            load_segments(table, audio=audio)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "0\t1\tx\n2\t2\tpoint\n", r"a.txt:2: .* must be a region"),
        ("a.txt", "0\t1\tchannel 1: x\n2\t3\ty\n", r"a.txt:2: other labels name their channel"),
        ("a.csv", "start,end\n0,1\n3,2\n", r"a.csv:3: the end \(2\) is not after"),
        ("a.csv", "from,end\n0,1\n", "no 'start' column"),
        ("a.TextGrid", "nonsense", "not a TextGrid"),
        ("a.eaf", "<a>", "not an ELAN file"),
    ],
)
def test_faulty_segments_are_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValTimingError, match=message):
        load_segments(tmp_path / name)
