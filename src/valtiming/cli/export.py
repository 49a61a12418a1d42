"""`valtiming export`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new folder; or the model's own, to add ONNX to it")
    parser.add_argument("--model", metavar="M", help="a model folder or Hub id (default: the built-in starter)")
    parser.add_argument("--audio", metavar="FILE", nargs="+", default=[], help="speech to compare ONNX and torch on")
    parser.add_argument("--half", action="store_true", help="store the weights in fp16; they still load as fp32")


def run(args: argparse.Namespace) -> None:
    from valtiming.hub.export import export

    print(export(args.model, args.folder, args.audio, args.half))
