"""`valtiming demo`"""

import argparse
import logging

from valtiming.cli.options import add_detector_arguments, load_detector

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", metavar="N", type=port, help="default: the first free one from 7860")
    parser.add_argument("--host", default="127.0.0.1", help="any other address opens the page to other machines")
    parser.add_argument("--max-minutes", metavar="M", type=float, default=5.0, help="the longest recording (5)")
    add_detector_arguments(parser)


def port(text: str) -> int:
    if not 0 < int(text) < 2**16:
        raise ValueError(text)
    return int(text)


def run(args: argparse.Namespace) -> None:
    from valtiming.space.server import serve
    from valtiming.space.settings import Settings

    settings = Settings(args.threshold, args.min_gap, args.silence, args.max_minutes)
    detector, _ = load_detector(args)
    logger.info("Starting the demo, which is slow the first time, while librosa compiles. Ctrl+C stops it.")
    serve(detector, settings, args.host, args.port, lambda address: print(address, flush=True))
