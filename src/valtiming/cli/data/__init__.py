"""`valtiming data`. Each action is a module here with `add_arguments(parser)` and `run(args)`."""

import argparse
from importlib import import_module

ACTIONS = {
    "check": "Report on a corpus, and list every problem in it.",
    "split": "Add a speaker-disjoint, stratified split column to tables.",
    "label": "Draft timing labels from the listener's replies.",
    "agree": "Measure how far annotators agree, and list the rows that differ.",
    "phrases": "Print the phrase list, to copy and edit.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(metavar="ACTION", required=True)
    for name, summary in ACTIONS.items():
        action = import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        action.add_arguments(subparser)
        subparser.set_defaults(action=action.run)


def run(args: argparse.Namespace) -> None:
    args.action(args)
