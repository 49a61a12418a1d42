"""What the commands that run a model share."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from valtiming.inference.detector import Detector


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="M", help="a model folder or Hub id (default: the built-in starter)")
    parser.add_argument("--threshold", metavar="P", type=float, help="in place of the model's own")
    parser.add_argument("--min-gap", metavar="S", type=float, default=0.0, help="fewest seconds between validations")
    parser.add_argument("--silence", metavar="S", type=float, default=0.3, help="seconds that end an utterance (0.3)")
    parser.add_argument("--threads", metavar="N", type=int, help="CPU threads for the model")
    parser.add_argument("--device", default="cpu", help="cpu, or a torch device such as cuda")


def add_encoding_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="of text tables; Japanese Excel saves cp932")


def load_detector(args: argparse.Namespace) -> tuple["Detector", dict[str, Any]]:
    """The detector, and the options for its `detect` or `stream`, already checked."""
    from valtiming.audio.samples import SAMPLE_RATE
    from valtiming.inference.detector import load

    detector = load(args.model, threads=args.threads, device=args.device)
    options = {"threshold": args.threshold, "min_gap": args.min_gap, "silence": args.silence}
    detector.stream(SAMPLE_RATE, **options)
    return detector, options
