"""`valtiming annotate`"""

import argparse
import logging
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from valtiming.cli.demo import port
from valtiming.cli.outputs import check_output
from valtiming.errors import ValTimingError
from valtiming.files import locked

if TYPE_CHECKING:
    from valtiming.annotate.sheet import Sheet

INTERMIXED = True
_STARTING = ".sheets.lock"

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", metavar="INPUT", nargs="+", type=Path, help="recordings, folders or drafted tables")
    parser.add_argument(
        "--output", metavar="CSV", type=Path, help="default: your own sheet; at first labels.csv or labels-NAME.csv"
    )
    parser.add_argument("--annotator", metavar="NAME", help="recorded with each answer (default: your login name)")
    parser.add_argument("--context", metavar="S", type=float, default=4.0, help="seconds played before each one (4)")
    parser.add_argument("--show-drafts", action="store_true", help="show the reply and the draft label unasked")
    parser.add_argument("--port", metavar="N", type=port, default=0, help="default: any free one")
    parser.add_argument("--encoding", default="utf-8", help="of the tables given")
    cutting = parser.add_argument_group("cutting recordings", "By default, they are cut as in the folder's sheets.")
    cutting.add_argument(
        "--channel",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="auto, separate, mix, or one channel's number from 0",
    )
    cutting.add_argument("--silence", metavar="S", type=float, help="seconds that end an utterance (0.3)")
    cutting.add_argument("--speakers", metavar="TABLE", help="who is speaking: the columns file_name, channel, speaker")


def run(args: argparse.Namespace) -> None:
    from valtiming.annotate.naming import next_commands
    from valtiming.annotate.server import LabellingServer
    from valtiming.annotate.views import Views

    if not args.context >= 0:
        raise ValTimingError(f"--context must be 0 seconds or more, not {args.context}")
    with ExitStack() as sitting:
        if not (sheet := _open_sheet(args, sitting)):
            return
        commands = partial(next_commands, args.inputs, sheet.path, args.encoding)
        views = Views(sheet, args.context, args.show_drafts, commands)
        with LabellingServer(views, args.port) as server, suppress(KeyboardInterrupt):
            saved = f"Each answer is saved to {sheet.path}; Ctrl+C stops."
            logger.info("Open this address to label as %s. %s", sheet.annotator, saved)
            print(server.address, flush=True)
            server.serve_forever()
    logger.info("%s: %d of %d utterances answered. Next:", sheet.path, sum(sheet.counts.values()), len(sheet.rows))
    for command in commands():
        logger.info("  %s", command)


def _open_sheet(args: argparse.Namespace, sitting: ExitStack) -> "Sheet | None":
    """The annotator's sheet, filled, and locked for the sitting. None if it lists differences and there are none."""
    from filelock import FileLock

    from valtiming.annotate.naming import choose_annotator, choose_sheet
    from valtiming.annotate.sheet import Sheet, missing_audio
    from valtiming.annotate.sources import prepare
    from valtiming.data_builders.answers.sheets import sheets_in
    from valtiming.data_builders.speakers import read_speakers
    from valtiming.formats.values import fold

    first = args.inputs[0]
    if not first.exists():
        raise ValTimingError(f"{first}: no such file or folder")
    folder = args.output.parent if args.output else first if first.is_dir() else first.parent
    check_output(args.output or folder / _STARTING, False, revising=True)  # `prepare` refuses a table that is no sheet
    speakers = read_speakers(args.speakers, args.encoding) if args.speakers else {}
    folder.mkdir(parents=True, exist_ok=True)
    # Whoever starts second, perhaps under another login, waits for the first one's cut.
    with FileLock(folder / _STARTING, mode=0o666):
        sheets = sheets_in(folder, args.encoding)
        annotator = choose_annotator(args.annotator, sheets)
        output = args.output or choose_sheet(first, annotator, sheets)
        own = next((sheet for sheet in sheets if sheet.path.resolve() == output.resolve()), None)
        others = [sheet for sheet in sheets if sheet is not own and not sheet.settles]
        settles = bool(own and own.settles)
        if own and settles and not own.table.rows:
            logger.info("%s lists no differences, so there is nothing to settle.", output)
            return None
        check_output(output, False, revising=True)
        sitting.enter_context(locked(output))
        owner = annotator if args.annotator and not settles and not (own and own.people) else ""
        options = {"encoding": args.encoding, "channel": args.channel, "silence": args.silence, "speakers": speakers}
        prepare(args.inputs, output, owner=owner, others=others, **options)
    sheet = Sheet(output, annotator, args.encoding)
    if own and own.people.keys() - {fold(annotator)}:
        logger.warning("%s is shared. You can see other people's answers in it, but not change them.", output)
    elif sheet.history and not args.annotator:
        logger.warning("Continuing the answers of %s. If you are someone else, give --annotator NAME.", annotator)
    for other in others:
        if fold(annotator) in other.people and not settles:
            logger.warning("%s is also %s's. The latest answer to each row counts.", other.path, annotator)
    if missing := missing_audio(sheet.utterances):
        logger.warning("Recordings that are missing, whose rows can only be skipped: %s", ", ".join(sorted(missing)))
    return sheet
