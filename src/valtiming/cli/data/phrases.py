"""`valtiming data phrases`"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> None:
    from valtiming.data_builders.drafting.phrases import default_phrases

    print(default_phrases(), end="")
