"""`valtiming detect` and `valtiming listen`."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from importlib.metadata import version

import numpy as np
import pytest

import valtiming
from speech import DIALOGUE, LINES, RATE, monologue, mulaw, silence, utterance, write
from valtiming.cli import COMMANDS, main
from valtiming.inference.output import FORMATS

VALTIMING = [sys.executable, "-m", "valtiming"]
PCM = (monologue(2) * 32767).astype("<i2")
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
PIPES["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored


def detect(*arguments):
    return main(["detect", *map(str, arguments)])


def test_jsonl_rows_are_the_decisions(capsys):
    assert detect(DIALOGUE, "--format", "jsonl") == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    expected = [{"file": str(DIALOGUE), **asdict(decision)} for decision in valtiming.load().detect(DIALOGUE)]
    assert rows == expected


@pytest.mark.parametrize("format", FORMATS)
def test_the_starter_says_what_it_is_in_every_format(format, capsys):
    assert detect(DIALOGUE, "--format", format) == 0
    assert "stand-in" in capsys.readouterr().err


def test_bad_files_do_not_stop_the_others(tmp_path, capsys):
    (tmp_path / "broken.wav").write_text("no")
    quiet = write(tmp_path / "quiet.wav", silence(1))
    assert detect(tmp_path / "broken.wav", quiet, "--output", tmp_path / "out.csv", DIALOGUE) == 1
    errors = capsys.readouterr().err
    assert "broken.wav: not audio" in errors and "quiet.wav: no speech" in errors
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[0].startswith("file,") and len(lines) == 1 + len(LINES)


def test_a_thousand_files_in_one_call(tmp_path, capsys):
    path = write(tmp_path / "a.wav", utterance()[:8000])
    assert detect(*[path] * 1000, "--format", "jsonl") == 0
    assert len(capsys.readouterr().out.splitlines()) == 1000


def test_annotation_formats_get_a_file_each_and_read_back_as_segments(tmp_path, capsys):
    files = [write(tmp_path / name, monologue(2)) for name in ("a.wav", "b.flac")]
    assert detect(*files, "--format", "textgrid") == 1
    assert detect(*files, "--format", "textgrid", "--output", tmp_path / "grids") == 0
    assert detect(files[0], "--segments", tmp_path / "grids/a.TextGrid", "--format", "jsonl") == 0
    ends = [json.loads(line)["end"] for line in capsys.readouterr().out.splitlines()]
    assert ends == pytest.approx([decision.end for decision in valtiming.load().detect(files[0])])


def test_a_recording_is_never_written_over(tmp_path):
    first, second = (write(tmp_path / name, utterance()) for name in ("a.wav", "b.wav"))
    before = first.read_bytes()
    assert detect(first, "--output", first) == 1
    assert detect("--output", first, second) == 1  # what `--output *.wav` becomes
    assert first.read_bytes() == before


def test_listen_answers_before_its_input_ends_and_stops_on_ctrl_c():
    expected = [asdict(decision) for decision in valtiming.load().detect(PCM, RATE)]
    with subprocess.Popen([*VALTIMING, "listen"], bufsize=0, **PIPES) as process:
        data = PCM.tobytes()
        for start in range(0, len(data), 4001):  # chunks that split samples
            process.stdin.write(data[start : start + 4001])
        assert [json.loads(process.stdout.readline()) for _ in expected] == expected
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert b"Traceback" not in process.stderr.read()


def test_listen_takes_a_telephones_mulaw():
    data, decoded = mulaw(monologue(2))
    result = subprocess.run([*VALTIMING, "listen", "--sample-format", "mulaw"], input=data, capture_output=True)
    expected = [asdict(decision) for decision in valtiming.load().detect(decoded, 8000)]
    assert [json.loads(line) for line in result.stdout.splitlines()] == expected and len(expected) == 2


def test_detect_says_why_it_cannot_read_a_pipe():
    command = [sys.executable, "-m", "valtiming", "detect", "/dev/stdin"]
    result = subprocess.run(command, input=DIALOGUE.read_bytes(), capture_output=True)
    assert result.returncode == 1 and b"a pipe can be read only once" in result.stderr


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.split() == ["valtiming", version("valtiming")]


def test_listen_refuses_an_audio_file():
    result = subprocess.run([*VALTIMING, "listen"], input=DIALOGUE.read_bytes(), capture_output=True)
    assert result.returncode == 1 and b"not raw PCM" in result.stderr


def test_listen_reads_a_microphone(monkeypatch, capsys):
    from unittest.mock import MagicMock

    device = MagicMock(PortAudioError=OSError)
    chunks = [(chunk.tobytes(), False) for chunk in np.array_split(PCM[:-RATE], 99)]
    device.RawInputStream().__enter__().read.side_effect = [*chunks, KeyboardInterrupt]
    device.RawInputStream().__exit__.return_value = False
    monkeypatch.setitem(sys.modules, "sounddevice", device)
    assert main(["listen", "--input", "mic"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2


def test_a_closed_pipe_or_ctrl_c_ends_detect_quietly():
    for stop, status in ((lambda p: p.stdout.close(), 141), (lambda p: p.send_signal(signal.SIGINT), 130)):
        with subprocess.Popen([*VALTIMING, "detect", *[DIALOGUE] * 99], **PIPES) as process:
            process.stdout.readline()
            stop(process)
            assert process.wait() == status
            assert b"Traceback" not in process.stderr.read()


@pytest.mark.parametrize("delay", np.random.default_rng(0).uniform(0, 0.3, 8).round(3))
def test_ctrl_c_is_never_lost_while_decoding(delay):
    with subprocess.Popen([*VALTIMING, "detect", *[DIALOGUE] * 99], **PIPES) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        process.communicate()
        assert process.returncode == 130


def test_ctrl_c_during_a_compiled_import_is_still_ctrl_c(monkeypatch):
    def importing(*arguments, **options):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None

    monkeypatch.setattr("onnxruntime.InferenceSession", importing)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert detect(DIALOGUE) == 130
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    "arguments", [["detect", DIALOGUE], ["listen"], ["evaluate"], *([name, "--help"] for name in COMMANDS)], ids=str
)
def test_torch_and_transformers_stay_unimported(arguments, corpus_dir):
    arguments = [*arguments, "--data", corpus_dir] if arguments == ["evaluate"] else arguments
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run([*VALTIMING, *arguments], input=PCM.tobytes(), capture_output=True, env=environment)
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert result.returncode == 0 and result.stdout
    assert "valtiming.cli" in imported and not imported & {"torch", "transformers"}
