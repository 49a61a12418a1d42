"""`valtiming serve`"""

import argparse
import asyncio
import logging
import os
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from valtiming.cli.options import add_detector_arguments, load_detector

if TYPE_CHECKING:
    from valtiming.server import Server

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="any but a loopback address needs a token (127.0.0.1)")
    parser.add_argument("--port", metavar="N", type=int, default=8765, help="0 takes a free one (8765)")
    parser.add_argument("--token", help="that clients must give (default: $VALTIMING_TOKEN, which `ps` does not show)")
    parser.add_argument(
        "--allow-origin",
        metavar="URL",
        action="append",
        default=[],
        help="a web page that may connect; repeat for more",
    )
    parser.add_argument("--max-connections", metavar="N", type=int, default=128, help="at one time (128)")
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from valtiming.server import Access, Server

    token = os.environ.get("VALTIMING_TOKEN") if args.token is None else args.token
    access = Access(args.host, token, args.allow_origin)
    with suppress(KeyboardInterrupt):  # the usual way to stop
        asyncio.run(_until_stopped(Server(*load_detector(args), access, args.max_connections), args.host, args.port))


async def _until_stopped(server: "Server", host: str, port: int) -> None:
    stopped, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows
            loop.add_signal_handler(number, stopped.set)
    async with server.listening(host, port) as port:
        logger.info("Listening on ws://%s:%d/; Ctrl-C stops.", f"[{host}]" if ":" in host else host, port)
        await stopped.wait()
