"""What works with no extra, in a process that cannot import what the extras bring."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from speech import DIALOGUE, EXAMPLES, LINES
from valtiming.inference.output import FORMATS

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
EXTRAS = {re.match(r"[\w-]+", line)[0] for name in ("train", "demo") for line in PROJECT["optional-dependencies"][name]}
ABSENT = [*EXTRAS, "faster_whisper", "sklearn", "silero_vad"]


def plain(*arguments):
    code = f"import sys; sys.modules.update(dict.fromkeys({ABSENT})); from valtiming.cli import main; sys.exit(main())"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_and_segments(format):
    result = plain("detect", DIALOGUE, "--format", format, "--segments", EXAMPLES / "dialogue.csv")
    assert result.returncode == 0, result.stderr
    assert len(re.findall("validate|true|false", result.stdout, re.IGNORECASE)) >= len(LINES)


@pytest.mark.parametrize(
    ("extra", "arguments"),
    [
        ("train", ["train", "small", "--output", "run"]),
        ("train", ["reproduce", "small", "--output", "run"]),
        ("train", ["evaluate", "--predictions", "p.csv"]),
        ("train", ["export", "folder", "--half"]),
        ("demo", ["demo"]),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(extra, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = plain(*arguments)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and f"pip install '.[{extra}]'" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_model_with_no_onnx_file_names_the_extra(model_dir):
    result = plain("detect", DIALOGUE, "--model", model_dir)
    assert result.returncode == 1 and "no current ONNX file" in result.stderr and "'.[train]'" in result.stderr
