"""Transcripts need none of the extras, until there is something to transcribe."""

from test_plain_install import plain

from saved_talks import rttm, srt, vtt, whisper
from speech import DIALOGUE


def test_transcripts_in_the_plain_install(tmp_path):
    for name, text in {"a.srt": srt(), "b.vtt": vtt(), "c.json": whisper(), "d.rttm": rttm("d")}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).with_suffix(".opus").symlink_to(DIALOGUE)
    result = plain("data", "label", tmp_path, "-o", tmp_path / "out.csv")
    assert "12 utterances, 3 validate" in result.stdout
    assert result.returncode == 1 and "transcribing needs" in result.stderr and "'.[train]'" in result.stderr
    result = plain("detect", tmp_path / "d.opus", "--segments", tmp_path / "d.rttm", "--format", "jsonl")
    assert len(result.stdout.splitlines()) == 4
