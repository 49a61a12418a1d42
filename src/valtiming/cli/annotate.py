"""`valtiming annotate`"""

import argparse
import getpass
import logging
from contextlib import suppress
from pathlib import Path

from valtiming.cli.demo import port
from valtiming.errors import ValTimingError

INTERMIXED = True

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", metavar="INPUT", nargs="+", type=Path, help="recordings, folders or drafted tables")
    parser.add_argument("--output", metavar="CSV", type=Path, help="default: labels.csv, in or beside the first INPUT")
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
    from valtiming.annotate.server import LabellingServer
    from valtiming.annotate.sheet import Sheet, locked
    from valtiming.annotate.sources import default_output, prepare
    from valtiming.data_builders.speakers import read_speakers

    annotator = (args.annotator or getpass.getuser()).strip()
    if annotator in ("", "rule"):
        raise ValTimingError("--annotator needs a name, other than 'rule', which marks drafted labels")
    if not args.context >= 0:
        raise ValTimingError(f"--context must be 0 seconds or more, not {args.context}")
    output = args.output or default_output(args.inputs[0], args.encoding)
    speakers = read_speakers(args.speakers, args.encoding) if args.speakers else {}
    with locked(output):
        prepare(
            args.inputs, output, encoding=args.encoding, channel=args.channel, silence=args.silence, speakers=speakers
        )
        sheet = Sheet(output, annotator)
        with LabellingServer(sheet, args.port, args.context, args.show_drafts) as server, suppress(KeyboardInterrupt):
            logger.info("Open this address to label as %s. Each answer is saved at once; Ctrl+C stops.", annotator)
            print(server.address, flush=True)
            server.serve_forever()
    logger.info("%s: %d of %d utterances answered", output, sum(sheet.counts.values()), len(sheet.rows))
