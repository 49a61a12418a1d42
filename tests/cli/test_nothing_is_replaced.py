"""Every command that writes, aimed at what a user already has."""

import argparse
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from mini_corpora import write_csv
from saved_talks import table
from speech import DIALOGUE
from valtiming.cli import COMMANDS, main
from valtiming.cli.data import ACTIONS

# Command -> the rest of its line, with {} for the output -> the name of the user's file there.
FILES = {
    "detect": {
        "talk.opus --output {}": ["mine.csv", "mine.txt", "mine.xlsx", "mine.json", "mine.eaf", "mine.TextGrid"],
        "talk.opus --format textgrid --output .": ["talk.TextGrid"],
    },
    "data split": {"talk.csv --split-by utterance --output {}": ["mine.csv", "mine.jsonl"]},
    "data label": {"talk.csv --output {}": ["mine.csv"]},
    "data agree": {"ann.csv bob.csv --output {}": ["mine.csv"]},
    "evaluate": {
        "--predictions ann.csv --report {}": ["mine.html"],
        "--data ann.csv --save-predictions {}": ["mine.csv"],
    },
}
# These write only where nothing is, or go on from their own work. Those in RERUN can be told to replace that work.
NEVER = {
    "annotate": {"talk.opus --output {}": ["mine.csv"]},
    "train": {"small data.dir=ann.csv --output mine": ["mine/model/config.json"]},
    "reproduce": {"small data.dir=ann.csv --output mine": ["mine/tables.md"]},
    "export": {"mine": ["mine/model.onnx"]},
    "publish": {"me/model --dry-run --keep mine": ["mine/README.md"]},
}
RERUN = ("train", "reproduce")
WRITE_NOTHING = {"listen", "serve", "demo", "data check", "data phrases"}


def cases(commands):
    return [
        (f"{command} {line.format(name)}", name)
        for command, lines in commands.items()
        for line, names in lines.items()
        for name in names
    ]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DIALOGUE, "talk.opus")
    Path("talk.csv").write_text(table())
    rows = [("talk.opus", n, n + 1, f"s{n // 2}", n % 2, 0.2 + n / 10) for n in range(6)]
    for name in ("ann.csv", "bob.csv"):
        write_csv(tmp_path / name, "file_name,start,end,speaker,label,probability", rows)


def assert_refused_and_untouched(line, name, capsys):
    def everything():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock"}

    before = everything()
    assert main(line.split()) == 1
    assert Path(name).parts[0] in capsys.readouterr().err
    assert everything() == before


def make_mine(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("speaker,label\nmy own,work\n")


@pytest.mark.parametrize(("line", "name"), cases(FILES | NEVER))
def test_a_users_file_survives(line, name, capsys):
    make_mine(name)
    assert_refused_and_untouched(line, name, capsys)


@pytest.mark.parametrize(("line", "name"), [case for case in cases(FILES) if case[0].endswith(case[1])])
def test_a_users_file_survives_a_path_through_a_missing_folder(line, name, capsys):
    make_mine(name)
    assert_refused_and_untouched(f"{line.removesuffix(name)}nope/../{name}", name, capsys)


@pytest.mark.parametrize(("line", "name"), cases({command: NEVER[command] for command in RERUN}))
def test_overwrite_leaves_a_folder_that_is_no_run(line, name, capsys):
    make_mine(name)
    assert_refused_and_untouched(f"{line} --overwrite", name, capsys)


@pytest.mark.parametrize(("line", "name"), cases(FILES))
@pytest.mark.parametrize("kind", ["a sheet", "read-only", "a link to the recording", "a recording under this name"])
def test_not_even_overwrite_replaces(kind, line, name, capsys):
    if kind == "a sheet":
        Path(name).write_text("file_name,label,labelled_by,labelled_at\ntalk.opus,1,Aiko,today\n")
    elif kind == "read-only":
        make_mine(name)
        Path(name).chmod(0o444)
    elif kind == "a link to the recording":
        Path(name).symlink_to("talk.opus")
    else:
        shutil.copy("talk.opus", name)
    assert_refused_and_untouched(f"{line} --overwrite", name, capsys)


@pytest.mark.parametrize("command", ["detect", "data split", "data label", "data agree"])
@pytest.mark.parametrize("name", ["talk.opus", "other.mov", "new.wav"])
def test_no_table_takes_a_recordings_name(command, name, capsys):
    shutil.copy("talk.opus", "other.mov")
    assert_refused_and_untouched(f"{command} {next(iter(FILES[command])).format(name)} --overwrite", name, capsys)


@pytest.mark.parametrize(("line", "name"), cases(FILES))
def test_overwrite_replaces_it(line, name):
    make_mine(name)
    assert main([*line.split(), "--overwrite"]) == 0
    assert b"my own" not in Path(name).read_bytes()


@pytest.mark.parametrize("command", [*(name for name in COMMANDS if name != "data"), *map("data {}".format, ACTIONS)])
def test_every_command_and_output_option_is_listed_here(command):
    parser = argparse.ArgumentParser()
    import_module(f"valtiming.cli.{command.replace(' ', '.')}").add_arguments(parser)
    words = " ".join((FILES | NEVER).get(command, ())).split()
    assert bool(words) != (command in WRITE_NOTHING)
    for action in parser._actions:
        if action.dest.startswith(("out", "save", "report", "keep", "log", "record")):
            assert set(action.option_strings) & set(words)
    assert ("--overwrite" in parser.format_usage()) == (command in (*FILES, *RERUN))
