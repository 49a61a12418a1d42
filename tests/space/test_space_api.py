import gc
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import gradio
import httpx
import pytest
from gradio.state_holder import SessionState
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from demo_server import DETECTOR, Demo, spoken, transcribe, until
from scripted import calm, upset
from speech import silence, write
from valtiming.space import api, server, uploads


@pytest.fixture(scope="module")
def demo():
    with pytest.MonkeyPatch.context() as patch, Demo() as demo:
        patch.setattr(server, "IDLE_SECONDS", 0.2)  # between sweeps
        demo.start()
        yield demo


@pytest.fixture(scope="module")
def client(demo):
    client = Client(demo.address, verbose=False, analytics_enabled=False, download_files=False)
    yield client
    client.close()


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return write(tmp_path_factory.mktemp("talk") / "talk.wav", spoken(upset(0), calm(1), calm(2)))


def detect(client, audio, **options):
    return client.predict(audio=handle_file(audio), api_name="/detect", **options)


def send(demo, file):
    return httpx.post(f"{demo.address}gradio_api/upload", files={"files": (file.name, file.read_bytes())}, timeout=60)


def test_detect_gives_the_detectors_decisions_and_keeps_no_file(client, demo, talk, tmp_path):
    expected = [asdict(decision) | {"text": None} for decision in DETECTOR.detect(talk)]
    assert detect(client, talk) == {"decisions": expected, "notices": []}
    assert not any(row["validate"] for row in detect(client, talk, threshold=0.95)["decisions"])
    transcript = transcribe(talk, tmp_path / "talk.csv", "Hello", "こんにちは", "My dog died")
    rows = detect(client, talk, transcript=handle_file(transcript))["decisions"]
    assert [(row["text"], row["voice_probability"], row["words_probability"], row["validate"]) for row in rows] == [
        ("Hello", 0.9, 0.2, True),
        ("こんにちは", 0.1, 0.2, False),
        ("My dog died", 0.1, 0.8, True),
    ]
    (tmp_path / "cut.wav").write_bytes(talk.read_bytes()[:100_000])
    assert "cut short" in detect(client, tmp_path / "cut.wav")["notices"][0]
    assert not demo.kept()


def test_callers_who_send_the_same_file_at_once_each_get_an_answer(client, demo, talk):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: detect(client, talk), range(4)))
    assert [len(answer["decisions"]) for answer in answers] == [3] * 4
    assert not demo.kept()


def test_a_sentence_is_scored_and_no_session_remembers_it(client):
    assert client.predict("My dog died", api_name="/score") == {"probability": 0.8, "validate": True}
    assert client.predict("My dog died", 0.9, api_name="/score")["validate"] is False

    def remembered():
        gc.collect()
        sessions = [one for one in gc.get_objects() if type(one) is SessionState]
        return any("My dog died" in str(session.config_values) for session in sessions)

    until(lambda: not remembered())


def test_the_endpoints_describe_themselves(client):
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    assert {name: [one["parameter_name"] for one in about["parameters"]] for name, about in endpoints.items()} == {
        "/detect": ["audio", "transcript", "threshold"],
        "/score": ["text", "threshold"],
    }


def test_each_refusal_names_its_cause_and_leaves_no_file(client, demo, talk, tmp_path):
    (tmp_path / "notes.csv").write_text("text\nHello\n")
    refusals = [
        ("longer than 1 min", write(tmp_path / "long.flac", silence(61)), {}),
        ("not audio", tmp_path / "notes.csv", {}),
        ("transcript cannot be used", talk, {"transcript": handle_file(tmp_path / "notes.csv")}),
        ("from 0 to 1", talk, {"threshold": 2}),
        ("must be a number", talk, {"threshold": "high"}),
        ("fetches no addresses", f"{demo.address}dialogue-ja.opus", {}),
        ("Upload the file", talk, {"transcript": str(tmp_path / "notes.csv")}),
    ]
    for cause, audio, options in refusals:
        with pytest.raises(AppError, match=cause):
            detect(client, audio, **options)
        assert not demo.kept()
    for cause, text in (("2000 characters", "a" * 2001), ("no words", " ")):
        with pytest.raises(AppError, match=cause):
            client.predict(text, api_name="/score")
    (tmp_path / "huge.wav").write_bytes(bytes(20 * 2**20 + 1))
    with pytest.raises(ValueError, match="maximum file size"):
        detect(client, tmp_path / "huge.wav")
    assert send(demo, tmp_path / "huge.wav").json()["notice"] == "too_large"
    two = httpx.post(f"{demo.address}gradio_api/upload", files=[("files", b"a"), ("files", b"b")])
    assert two.json()["notice"] == "one_file"
    assert not demo.kept()


def test_uploads_that_no_call_uses_are_counted_and_then_deleted(demo, talk, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UPLOADS", 2)
    assert [send(demo, talk).is_success for _ in range(3)] == [True, True, False]
    file = demo.kept()[0]
    assert httpx.get(f"{demo.address}gradio_api/file={file}").status_code == 404
    assert httpx.post(f"{demo.address}gradio_api/process_recording", files={"video": b"a"}).status_code == 404
    monkeypatch.setattr(uploads, "STALL_SECONDS", 0)
    until(lambda: not demo.kept())


def test_curls_steps_work_and_an_answer_that_nobody_reads_is_dropped(demo, talk, monkeypatch):
    def call():
        audio = {"path": send(demo, talk).json()[0], "meta": {"_type": "gradio.FileData"}}
        return httpx.post(f"{demo.address}gradio_api/call/v2/detect", json={"audio": audio}).json()["event_id"]

    unread = call()
    queues = [one._queue for one in gc.get_objects() if type(one) is gradio.Blocks and one.local_url == demo.address]
    until(lambda: unread not in queues[0].pending_messages_per_session)
    monkeypatch.setattr(api.Api, "forget_unread", lambda _: None)
    events = httpx.get(f"{demo.address}gradio_api/call/detect/{call()}", timeout=60).text
    assert len(json.loads(events.partition("event: complete\ndata: ")[2])[0]["decisions"]) == 3
