"""`valtiming annotate`"""

import argparse
import getpass
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from valtiming.cli.demo import port
from valtiming.cli.outputs import check_output
from valtiming.errors import ValTimingError

INTERMIXED = True

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", metavar="INPUT", nargs="+", type=Path, help="recordings, folders or drafted tables")
    parser.add_argument(
        "--output", metavar="CSV", type=Path, help="default: labels.csv, or labels-NAME.csv for a second person"
    )
    parser.add_argument("--annotator", metavar="NAME", help="recorded with each answer (default: your login name)")
    parser.add_argument("--context", metavar="S", type=float, default=4.0, help="seconds played before each one (4)")
    parser.add_argument("--show-drafts", action="store_true", help="show the reply and the draft label unasked")
    parser.add_argument("--port", metavar="N", type=port, default=0, help="default: any free one")
    parser.add_argument("--encoding", default="utf-8", help="of the tables given")
    cutting = parser.add_argument_group("cutting recordings")
    cutting.add_argument(
        "--channel",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="auto",
        help="auto, separate, mix, or one channel's number from 0",
    )
    cutting.add_argument("--silence", metavar="S", type=float, default=0.3, help="seconds that end an utterance (0.3)")
    cutting.add_argument("--speakers", metavar="TABLE", help="who is speaking: the columns file_name, channel, speaker")


def run(args: argparse.Namespace) -> None:
    from valtiming.annotate.naming import annotators, default_output, next_commands
    from valtiming.annotate.server import LabellingServer
    from valtiming.annotate.sheet import Sheet, locked
    from valtiming.annotate.sources import prepare
    from valtiming.annotate.views import Views
    from valtiming.data_builders.answers.makers import maker
    from valtiming.data_builders.speakers import read_speakers
    from valtiming.formats.values import fold

    annotator = (args.annotator or getpass.getuser()).strip()
    if maker(annotator) != "people":
        raise ValTimingError("--annotator needs a name, other than 'rule' and 'judge', which mark drafted labels")
    if not args.context >= 0:
        raise ValTimingError(f"--context must be 0 seconds or more, not {args.context}")
    output = args.output or default_output(args.inputs[0], annotator, args.encoding)
    check_output(output, overwrite=True)  # a sheet is continued, and `prepare` refuses any other table
    speakers = read_speakers(args.speakers, args.encoding) if args.speakers else {}
    commands = partial(next_commands, args.inputs, output, args.encoding)
    with locked(output):
        prepare(
            args.inputs, output, encoding=args.encoding, channel=args.channel, silence=args.silence, speakers=speakers
        )
        sheet = Sheet(output, annotator, args.encoding)
        views = Views(sheet, args.context, args.show_drafts, commands)
        if annotators(output, args.encoding) - {fold(annotator)}:
            logger.warning("%s also holds other people's answers. You can see them, but not change them.", output)
        elif sheet.history and not args.annotator:
            logger.warning("Continuing the answers of %s. If you are someone else, give --annotator NAME.", annotator)
        with LabellingServer(views, args.port) as server, suppress(KeyboardInterrupt):
            logger.info(
                "Open this address to label as %s. Each answer is saved to %s; Ctrl+C stops.", annotator, output
            )
            print(server.address, flush=True)
            server.serve_forever()
    logger.info("%s: %d of %d utterances answered. Next:", output, sum(sheet.counts.values()), len(sheet.rows))
    for command in commands():
        logger.info("  %s", command)
