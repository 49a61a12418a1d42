"""The `valtiming` command.

Each subcommand is a module here with `add_arguments(parser)` and `run(args)`. Only the chosen one is imported, and
it leaves heavy imports to `run`, so that `--help` answers at once.
"""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from valtiming.errors import ValTimingError
from valtiming.extras import needing
from valtiming.interrupts import interrupt_restored

COMMANDS = {
    "detect": "decide at each utterance end in recordings",
    "listen": "decide live, from a microphone or raw PCM on standard input",
    "serve": "decide live, over a WebSocket",
    "train": "train a model from a recipe",
    "evaluate": "score a model or a table of predictions",
    "reproduce": "train and score the paper's Tables 2 to 5",
    "data": "check, split or draft labels for a corpus",
    "annotate": "label utterances on a local page",
    "demo": "open the web demo",
    "export": "write a Hub-ready folder with ONNX",
    "publish": "upload a model or the Space to the Hub",
}
_EXTRAS = {"demo": "demo", "serve": "serve"}  # whatever another command lacks is in `train`

logger = logging.getLogger("valtiming")


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():  # Windows would use the system's code page
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    notices = logging.StreamHandler(sys.stderr)
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        command = "".join(argv[:1])
        with interrupt_restored(), needing(_EXTRAS.get(command, "train"), f"`valtiming {command}`"):
            args = _parse(argv)
            status = args.run(args) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has all that it wants; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValTimingError, OSError) as error:
        report_error(error)
        return 1
    except KeyboardInterrupt:
        logger.error("valtiming: interrupted")
        return 130
    finally:
        logger.removeHandler(notices)


def report_error(error: Exception) -> None:
    logger.error("valtiming: error: %s", error)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="valtiming", description="Hear when a listener should answer with emotional validation."
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if argv[:1] == [name]:
            command = import_module(f"valtiming.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
            if getattr(command, "INTERMIXED", False):  # options may stand between a list's items
                return subparser.parse_intermixed_args(argv[1:])
            return parser.parse_args(argv)
    from importlib.metadata import version  # slow enough to keep from the commands

    parser.add_argument("--version", action="version", version=f"valtiming {version('valtiming')}")
    return parser.parse_args(argv)
