"""`valtiming serve`, on loopback."""

import asyncio
import io
import json
import os
import re
import signal
import socket as sockets
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import asdict
from http.client import HTTPConnection
from unittest.mock import Mock

import av
import numpy as np
import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import valtiming
from calls import page_code, pcm_chunks
from scripted import BAD_NEWS, Scripted, calm, scripted_detector, upset
from speech import EXAMPLES, RATE, monologue, mulaw, silence, utterance
from valtiming.cli import main
from valtiming.server import Access, Server

UNSET = ("VALTIMING_TOKEN", "ORT_DISABLE_TELEMETRY")
END_TURN = json.dumps({"type": "end_turn"})


@contextmanager
def serving(*arguments, cwd=None, **environment):
    command = [sys.executable, "-m", "valtiming", "serve", "--port", "0", *arguments]
    environment = {name: value for name, value in os.environ.items() if name not in UNSET} | environment
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=cwd, env=environment) as process:
        try:
            yield process, next(int(m[1]) for line in process.stderr if (m := re.search(r"127.0.0.1:(\d+)", line)))
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port():
    with serving("--allow-origin", "http://localhost:3000") as (_, port):
        yield port


@pytest.fixture(scope="module")
def scripted():
    """The port of a server in this process, whose model's answers a test can set."""
    server = Server(scripted_detector(), {"silence": 0.3}, Access("127.0.0.1", None, []), 8)
    loop, listening = asyncio.new_event_loop(), server.listening("127.0.0.1", 0)
    port = loop.run_until_complete(listening.__aenter__())
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield port
    asyncio.run_coroutine_threadsafe(listening.__aexit__(None, None, None), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="module")
def starter():
    return valtiming.load()


def client(port, path="/?rate=16000", host="127.0.0.1", **options):
    """`host` is only what the request says. The socket always goes to the test's own server."""
    own = sockets.socket()
    own.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
    own.connect(("127.0.0.1", port))
    return connect(f"ws://{host}:{port}{path}", sock=own, close_timeout=0.1, **options)


def status(*arguments, **options):
    try:
        with client(*arguments, **options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def tell(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def send(socket, data, size=640):
    for start in range(0, len(data), size):
        socket.send(data[start : start + size])


def say(socket, data, size=640, **fields):
    send(socket, data, size)
    tell(socket, "end_turn", **fields)
    messages = [json.loads(socket.recv(30))]
    while messages[-1]["type"] != "turn":
        messages.append(json.loads(socket.recv(30)))
    return messages


def pcm(samples, rate=RATE):
    return b"".join(pcm_chunks(samples, rate))


def expected(detector, samples, rate):
    stream = detector.stream(rate)
    stream.feed(samples)
    utterances = [{"type": "utterance", **asdict(decision)} for decision in detector.detect(samples, rate)]
    return [*utterances, {"type": "turn", **asdict(stream.end_turn())}]


@pytest.mark.parametrize(("rate", "size"), [(RATE, 640), (48_000, 4001), (RATE, 1 << 20)])
def test_decisions_are_the_offline_ones(port, starter, rate, size):
    data = pcm(np.concatenate([monologue(2), utterance(2)[:RATE]]), rate)  # the turn ends during speech
    with client(port, f"/?rate={rate}") as socket:
        messages = say(socket, data, size)
    assert messages == expected(starter, np.frombuffer(data, "<i2"), rate) and len(messages) == 4


@pytest.mark.parametrize(("name", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_a_telephones_formats(port, starter, name, subtype):
    data, decoded = mulaw(monologue(2), subtype)
    with client(port, f"/?rate=8000&format={name}") as socket:
        assert say(socket, data, 160) == expected(starter, decoded, 8000)


def test_the_starter_hears_bad_news_in_a_calm_voice(port):
    with client(port) as socket:
        turns = [say(socket, pcm(calm(1)), text=text)[-1] for text in ("A table for two at seven, please.", BAD_NEWS)]
    assert [turn["validate"] for turn in turns] == [False, True]


def test_a_turn_without_speech_is_answered_too(port):
    with client(port) as socket:
        (message,) = say(socket, bytes(6400))
    assert (message["validate"], message["probability"]) == (False, None)


def test_running_scores_come_on_request_and_change_nothing(port, starter):
    data = pcm(monologue(2))
    with client(port, "/?rate=16000&peek=0.5") as socket:
        messages = say(socket, data, 50_000)
    peeks = [message for message in messages if message["type"] == "peek"]
    assert [m for m in messages if m not in peeks] == expected(starter, np.frombuffer(data, "<i2"), RATE)
    assert 7 <= len(peeks) <= 11 and messages[0] == peeks[0]


def test_min_gap_counts_between_turns(port):
    with client(port, "/?rate=16000&threshold=0&min_gap=60") as socket:
        assert [say(socket, pcm(monologue(2)))[-1]["validate"] for _ in range(2)] == [True, False]


def test_the_words_count_and_the_id_comes_back(scripted):
    with client(scripted) as socket:
        both, words = say(socket, pcm(calm()), text=BAD_NEWS, id="a")[-1], say(socket, b"", text=BAD_NEWS, id=2)[-1]
        tell(socket, "cancel_turn", id=3)
        assert json.loads(socket.recv(30)) == {"type": "ok", "id": 3}
    found = [(one["id"], one["voice_probability"], one["words_probability"], one["validate"]) for one in (both, words)]
    assert found == [("a", 0.1, 0.9, True), (2, None, 0.9, True)]


def test_speech_before_a_minute_of_silence_is_no_part_of_the_turn(scripted):
    with client(scripted) as socket:
        first, second, turn = say(socket, pcm(np.concatenate([upset(1), silence(60), calm(2)])), 32_000)
    assert first["validate"] and turn == second | {"type": "turn"}


def test_time_with_no_audio_counts_toward_the_gap_of_utterances_and_turns_alike(scripted, monkeypatch):
    with client(scripted, "/?rate=16000&min_gap=20") as socket:
        messages = say(socket, pcm(upset()))
        monkeypatch.setattr("valtiming.inference.turn.time", Mock(monotonic=lambda: time.monotonic() + 22))
        messages += say(socket, pcm(upset()))
    assert [message["validate"] for message in messages] == [True] * 4


def test_an_utterance_ends_when_its_packets_stop(scripted):
    with client(scripted) as socket:
        send(socket, pcm(upset()))
        assert json.loads(socket.recv(30))["type"] == "utterance"
        assert [(message["type"], message["validate"]) for message in say(socket, b"")] == [("turn", True)]


def test_a_robot_says_when_it_speaks_and_can_cancel_a_turn(scripted):
    def validates(samples):
        return say(socket, pcm(samples))[-1]["validate"]

    with client(scripted, "/?rate=16000&min_gap=60") as socket:
        tell(socket, "agent_started")
        send(socket, pcm(upset()))  # its echo
        tell(socket, "agent_stopped")
        assert not validates(calm()) and validates(upset())
        tell(socket, "cancel_turn")
        assert not validates(calm()) and validates(upset()) and validates(calm(1))  # no reply has been spoken
        tell(socket, "agent_started")
        send(socket, pcm(upset()))
        tell(socket, "user_started", ago=2)
        turn = say(socket, b"")[-1]
        assert (turn["probability"], turn["validate"]) == (0.9, False)


def test_a_message_that_makes_no_sense_gets_an_error_and_the_call_goes_on(scripted):
    causes = {
        "hello": "JSON object",
        "[" * 9999: "JSON object",
        '{"type": ["end_turn"]}': "type must be",
        '{"type": "end_turn", "text": 5}': "text must be a string",
        '{"type": "end_turn", "transcript": "private"}': "only id and text",
        '{"type": "end_turn", "id": {}}': "id must be",
        '{"type": "user_started", "ago": -1}': "ago must be 0",
        '{"type": "reset", "id": 7}': "cancel_turn",
    }
    with client(scripted) as socket:
        send(socket, pcm(np.concatenate([upset(), silence(1)])))
        socket.recv(30)
        for message, cause in causes.items():
            socket.send(message)
            error = json.loads(socket.recv(30))
            assert error["type"] == "error" and cause in error["message"] and "private" not in error["message"]
        socket.send(iter(['{"type": ', '"end_turn"}']))  # in two frames
        assert error["id"] == 7 and json.loads(socket.recv(30))["validate"]


@pytest.mark.parametrize(("container", "codec"), [("webm", "libopus"), ("mp4", "aac"), ("ogg", "libopus")])
def test_a_browsers_recording_is_refused(scripted, container, codec):
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(calm()[None], "flt", "mono")
        frame.sample_rate = RATE
        output.mux([*stream.encode(frame), *stream.encode()])
    with client(scripted) as socket, pytest.raises(ConnectionClosed, match=r"1008.*not raw PCM"):
        socket.send(file.getvalue()[:1])
        say(socket, file.getvalue()[1:])


def test_a_pong_may_wait_behind_audio_but_a_dead_client_is_dropped(scripted, monkeypatch):
    read = Scripted.read
    monkeypatch.setattr(Scripted, "read", lambda *arguments: time.sleep(0.02) or read(*arguments))
    monkeypatch.setattr("valtiming.server.connection.KEEPALIVE", 0.5)
    with client(scripted, "/?rate=16000&peek=0.2", max_queue=None) as socket:
        messages = say(socket, pcm(monologue(2)) * 7, 1 << 16)  # seconds of work, sent at once
        assert sum(message["type"] == "utterance" for message in messages) == 14
        socket.protocol.send_frame = lambda frame: None  # no more pongs
        with pytest.raises(ConnectionClosed):
            socket.recv(30)


def test_the_pages_client(port, monkeypatch, capsys):
    monkeypatch.chdir(EXAMPLES.parent)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    code = page_code("websockets")
    assert (EXAMPLES / "client.py").read_text().endswith(code)
    exec(code.replace(":8765", f":{port}"), {})
    assert re.findall(r"'type': '(\w+)'", capsys.readouterr().out) == ["utterance"] * 4 + ["turn"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "sampling rate"),
        ("rate=16", "sampling rate"),
        ("rate=fast", "rate must be a number"),
        ("rate=nan", "sampling rate"),
        ("rate=8000&rate=16000", "twice"),
        ("rate=8000&format=opus", "sample format"),
        ("rate=8000&channels=2", "unknown option 'channels'"),
        ("rate=8000&threshold=50", "threshold"),
        ("rate=8000&peek=0", "peek"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(port, query, cause):
    with pytest.raises(InvalidStatus) as caught:
        client(port, f"/?{query}").close()
    assert caught.value.response.status_code == 400 and cause in caught.value.response.body.decode()


@pytest.mark.parametrize(
    ("message", "code", "cause"),
    [
        (b"RIFF" + bytes(40), 1008, "not raw PCM"),
        (np.full(9000, np.nan, "<f4").tobytes(), 1008, "NaN"),
        (bytes((1 << 20) + 4), 1009, ""),
    ],
    ids=["file", "nan", "size"],
)
def test_bad_audio_closes_with_its_cause(port, message, code, cause):
    with client(port, "/?rate=16000&format=f32le") as socket, pytest.raises(ConnectionClosed) as caught:
        socket.send(message)
        socket.recv(30)
    assert caught.value.rcvd.code == code and cause in caught.value.rcvd.reason


def test_a_foreign_page_cannot_connect(port):
    origins = {"https://page.test": 403, "null": 403, "http://localhost:4000": 403, "http://localhost:3000": 101}
    origins[f"http://127.0.0.1:{port}"] = 101
    assert {origin: status(port, origin=origin) for origin in origins} == origins
    assert status(port, host="page.test", origin=f"http://page.test:{port}") == 403  # by DNS rebinding


def health(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", "/health")
    response = connection.getresponse()
    return response.status, json.load(response)


def test_the_token_and_the_limit_on_connections():
    with serving("--max-connections", "2", VALTIMING_TOKEN="ses+ame") as (process, port):
        assert health(port) == (200, {"status": "ok", "connections": 0})
        assert [status(port, f"/?rate=8000{token}") for token in ("", "&token=wrong", "&token=%E3%81%82")] == [401] * 3
        path = "/?rate=8000&token=ses+ame"
        assert status(port, path, origin="https://page.test") == 403
        with client(port, additional_headers={"Authorization": "Bearer ses+ame"}), client(port, path):
            assert status(port, path) == 503
            assert health(port) == (503, {"status": "full", "connections": 2})
        assert any(status(port, path) == 101 or time.sleep(0.1) for _ in range(50))
        process.terminate()
        log = process.stderr.read()
    assert re.findall(r"Refused 127.0.0.1 port \d+: (\d+)", log)[:5] == ["401"] * 3 + ["403", "503"]
    assert "ses" not in log and "wrong" not in log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--host", ""], "needs a token"),
        (["--token", ""], "token is empty"),
        (["--allow-origin", "*"], "an origin is"),
    ],
)
def test_it_does_not_start_unguarded(arguments, cause, monkeypatch, capsys):
    monkeypatch.delenv("VALTIMING_TOKEN", raising=False)
    monkeypatch.setattr("valtiming.server.serve", None)  # nothing may listen, even if the check fails
    assert main(["serve", *arguments]) == 1 and cause in capsys.readouterr().err


def test_a_port_in_use_is_named(port, capsys):
    assert main(["serve", "--port", str(port)]) == 1 and f"port {port}" in capsys.readouterr().err


def test_a_client_that_never_reads_holds_up_nobody_and_is_dropped(port):
    def flood():
        with suppress(ConnectionClosed):
            while True:
                deaf.send(END_TURN)

    with client(port, max_queue=1) as deaf, client(port) as other, sockets.create_connection(("127.0.0.1", port)):
        (flooding := threading.Thread(target=flood, daemon=True)).start()
        assert len(say(other, pcm(monologue(2)))) == 3
        flooding.join(60)
        assert not flooding.is_alive()
        assert len(say(other, pcm(monologue(1)))) == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_answers_before_it_stops_and_leaves_no_file_and_no_words(stop, tmp_path):
    with (
        serving(cwd=tmp_path, TMPDIR=str(tmp_path)) as (process, port),
        client(port) as socket,
    ):
        with client(port) as dead:
            dead.socket.shutdown(sockets.SHUT_RDWR)
        send(socket, pcm(monologue(4)))
        tell(socket, "end_turn", text=BAD_NEWS)
        process.send_signal(stop)
        assert [json.loads(message)["type"] for message in socket] == ["utterance"] * 4 + ["turn"]
        assert (socket.close_code, process.wait(30)) == (1001, 0)
        log = process.stderr.read()
    assert log.count("Connected 127.0.0.1") == log.count("Closed 127.0.0.1") == 2
    assert "mother" not in log and "Traceback" not in log
    assert not list(tmp_path.iterdir())


def test_it_names_the_extra_that_it_lacks():
    code = "import sys; sys.modules['websockets'] = None; from valtiming.cli import main; sys.exit(main(['serve']))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 1 and "pip install '.[serve]'" in result.stderr
