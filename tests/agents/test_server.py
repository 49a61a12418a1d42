"""`valtiming serve`, as a process on loopback."""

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

import numpy as np
import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import valtiming
from calls import page_code, pcm_chunks
from speech import EXAMPLES, RATE, monologue, mulaw, utterance
from valtiming.cli import main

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


def say(socket, data, size=640):
    for start in range(0, len(data), size):
        socket.send(data[start : start + size])
    socket.send(END_TURN)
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


def test_mulaw(port, starter):
    data, decoded = mulaw(monologue(2))
    with client(port, "/?rate=8000&format=mulaw") as socket:
        assert say(socket, data, 160) == expected(starter, decoded, 8000)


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
        ("rate=8000&format=alaw", "sample format"),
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
        ("hello", 1008, "end_turn"),
        ('{"type": "reset"}', 1008, "end_turn"),
        (b"RIFF" + bytes(40), 1008, "not raw PCM"),
        (np.full(9000, np.nan, "<f4").tobytes(), 1008, "NaN"),
        (bytes((1 << 20) + 4), 1009, ""),
    ],
    ids=["text", "type", "file", "nan", "size"],
)
def test_a_bad_message_closes_with_its_cause(port, message, code, cause):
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
    return json.load(connection.getresponse())


def test_the_token_and_the_limit_on_connections():
    with serving("--max-connections", "2", VALTIMING_TOKEN="sesame") as (_, port):
        assert [status(port, f"/?rate=8000{token}") for token in ("", "&token=wrong", "&token=%E3%81%82")] == [401] * 3
        path = "/?rate=8000&token=sesame"
        assert status(port, path, origin="https://page.test") == 403
        with client(port, additional_headers={"Authorization": "Bearer sesame"}), client(port, path):
            assert status(port, path) == 503
            assert health(port) == {"status": "ok"}
        assert any(status(port, path) == 101 or time.sleep(0.1) for _ in range(50))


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
def test_it_stops_cleanly_and_leaves_no_file(stop, tmp_path):
    with (
        serving(cwd=tmp_path, TMPDIR=str(tmp_path)) as (process, port),
        client(port) as socket,
    ):
        say(socket, pcm(monologue(1)))
        with client(port) as dead:
            dead.socket.shutdown(sockets.SHUT_RDWR)
        process.send_signal(stop)
        with pytest.raises(ConnectionClosed) as caught:
            socket.recv(30)
        assert (caught.value.rcvd.code, process.wait(30), process.stderr.read()) == (1001, 0, "")
    assert not list(tmp_path.iterdir())


def test_it_names_the_extra_that_it_lacks():
    code = "import sys; sys.modules['websockets'] = None; from valtiming.cli import main; sys.exit(main(['serve']))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 1 and "pip install '.[serve]'" in result.stderr
