"""`valtiming publish`"""

import argparse
import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.files import replacing

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo_id", metavar="REPO_ID", help="OWNER/NAME on the Hub")
    parser.add_argument("--model", metavar="M", help="a model folder or Hub id (default: the built-in starter)")
    parser.add_argument("--space", action="store_true", help="publish the demo, with the model inside it")
    parser.add_argument("--public", action="store_true", help="let anyone see it (default: private)")
    parser.add_argument("--dry-run", action="store_true", help="stage, check and list the files, and upload nothing")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep the staged files in this new folder")


def run(args: argparse.Namespace) -> None:
    from valtiming.hub.publish import check_repo_id, stage_model, stage_space, upload

    check_repo_id(args.repo_id)
    if args.keep and args.keep.exists() and (not args.keep.is_dir() or any(args.keep.iterdir())):
        raise ValTimingError(f"{args.keep} is not empty; keep the files in a new folder")
    with ExitStack() as stack:
        folder = args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()), "staged")
        with replacing(folder) as scratch:
            if args.space:
                stage_space(args.model, scratch)
            else:
                stage_model(args.model, scratch, args.repo_id)
        if not args.dry_run:
            print(upload(folder, args.repo_id, space=args.space, public=args.public))
            return
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            print(f"{file.stat().st_size:>13,}  {file.relative_to(folder).as_posix()}")
        what = f"{'public' if args.public else 'private'} {'Space' if args.space else 'model'}"
        logger.info("Dry run: these files would go to the %s %s.", what, args.repo_id)
