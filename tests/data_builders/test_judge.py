import pytest

from chat_server import chat_server
from mini_corpora import write_audio, write_csv
from valtiming.cli import main
from valtiming.formats.tables import read_table

LINES = ["my dog died", "He was family to you.", "yes", "That must be hard.", "hmm"]


@pytest.fixture
def label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "talk.wav", 10)
    said = [(2 * turn, 2 * turn + 1, "ab"[turn % 2], text) for turn, text in enumerate(LINES)]
    write_csv(tmp_path / "talk.csv", "start,end,speaker,text", said)
    return lambda *options, source=".": main(["data", "label", source, "-o", "metadata.csv", *options])


def drafts(*columns):
    return [tuple(row[name] for name in columns) for row in read_table("metadata.csv").rows]


def verdict(question):
    reply = question.split("Listener: ")[1]
    return "Yes: names the bond" if "family" in reply else "Perhaps" if "hard" in reply else "no"


def test_a_judge_labels_each_reply_once_and_gives_its_reason(label, capsys):
    with chat_server(verdict) as (url, requests):
        assert label("--judge-url", url, "--judge-model", "m") == 0
        assert label("--judge-url", url, "--judge-model", "m", "--overwrite") == 0
    assert len(requests) == 4
    assert "Speaker: my dog died" in requests[0][1]["messages"][-1]["content"]
    assert drafts("label", "labelled_by", "rule") == [
        ("validate", "judge: m", "judge said yes: names the bond"),
        ("non-validate", "judge: m", "judge said no"),
        ("validate", "rule", "names the feeling: must be hard"),
        ("non-validate", "judge: m", "judge said no"),
        ("non-validate", "rule", "no reply"),
    ]
    assert "neither yes nor no, left to the phrase list: 1" in capsys.readouterr().err


def test_no_text_is_sent_unless_an_endpoint_is_named(label, monkeypatch, capsys):
    with chat_server() as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        assert label("--judge-model", "m") == 1
        assert "needs both --judge-url and --judge-model" in capsys.readouterr().err
        assert label() == 0
    assert not requests


@pytest.mark.parametrize(("server", "message"), [({"status": 404}, "HTTP 404"), ({"answer": str}, "was yes or no")])
def test_a_judge_that_fails_is_an_error_and_nothing_is_written(label, tmp_path, capsys, server, message):
    with chat_server(**server) as (url, _):
        assert label("--judge-url", url, "--judge-model", "m") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "metadata.csv").exists()
