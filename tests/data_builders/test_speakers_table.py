"""`--speakers`: each row names a voice, or is reported."""

import pytest

from mini_corpora import write_audio, write_csv
from saved_talks import NAMES, TALK, vtt
from valtiming.cli import main
from valtiming.formats.tables import read_table


@pytest.fixture
def label(tmp_path, monkeypatch, capsys):
    """The first two rows' speakers, or None if refused; and the notices."""
    monkeypatch.chdir(tmp_path)

    def label(source, header, rows):
        write_csv(tmp_path / "who.csv", header, rows)
        failed = main(["data", "label", *source.split(), "--speakers", "who.csv", "-o", "out.csv", "--overwrite"])
        return None if failed else [row["speaker"] for row in read_table("out.csv").rows[:2]], capsys.readouterr().err

    return label


@pytest.fixture(autouse=True)
def talks(tmp_path):
    for name, channels in [("two", 2), ("stereo", 2), ("mono", 1), ("side_Aiko", 1), ("side_Ben", 1)]:
        write_audio(tmp_path / f"{name}.wav", 10, channels)
    write_csv(tmp_path / "two.csv", "channel,start,end,text", [(NAMES.index(name), *rest) for name, *rest in TALK])
    for name in ("stereo", "mono", "side"):
        (tmp_path / f"{name}.vtt").write_text(vtt())


def test_channels_numbered_from_one_are_refused(label):
    names, notices = label("two.csv", "file_name,channel,speaker", [("two.wav", 1, "P1"), ("two.wav", 2, "P2")])
    assert names is None and "who.csv:3: no channel 2 in two.wav, which has 2, counted from 0" in notices


@pytest.mark.parametrize("channel", [0, ""])
def test_a_mono_recording_takes_its_name(label, channel):
    rows = [("side_Aiko.wav", channel, "P1"), ("side_Ben.wav", channel, "P2")]
    assert label("side.vtt", "file_name,channel,speaker", rows)[0] == ["P1", "P2"]


def test_speakers_on_one_microphone_are_named_by_alias(label):
    rows = [("mono.wav", "aiko", "P1"), ("mono.wav", "Ben", "P2")]
    assert label("mono.vtt", "file_name,alias,speaker", rows)[0] == ["P1", "P2"]


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ("mono.vtt", [("mono.wav", 0, "", "P1")]),
        ("mono.vtt", [("mono.wav", "", "Cy", "P1")]),
        ("stereo.vtt", [("stereo.wav", 0, "", "P1"), ("stereo.wav", 1, "", "P2")]),
    ],
)
def test_a_row_that_names_no_voice_or_two_is_refused(label, source, rows):
    names, notices = label(source, "file_name,channel,alias,speaker", rows)
    assert names is None and "does not fit what it holds (Aiko, Ben)" in notices


def test_rows_of_other_recordings_are_counted_and_a_table_of_nothing_else_is_refused(label):
    rows = [("mono.wav", 0, "P3"), ("two.wav", 0, "P1"), ("two.wav", 1, "P2")]
    names, notices = label("two.csv", "file_name,channel,speaker", rows)
    assert names == ["P1", "P2"] and "not inputs: 1" in notices
    assert label("two.csv", "file_name,channel,speaker", rows[:1])[0] is None
