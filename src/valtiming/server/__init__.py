"""Decisions over a WebSocket. Audio stays in memory, and only until it has been judged."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.asyncio.server import ServerConnection, serve
from websockets.protocol import State

from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.server.access import Access
from valtiming.server.client import Client

MAX_MESSAGE = 1 << 20  # bytes
BACKLOG = 8  # messages read ahead from a client; beyond them, TCP makes it wait
UNREAD = 1 << 15  # bytes of replies that may wait for a client, both here and in the kernel
PATIENCE = 2.0  # seconds for a client to finish its handshake, make room for a message, or answer a close

logger = logging.getLogger(__name__)
_library_logger = logging.getLogger(f"{__name__}.websockets")
_library_logger.setLevel(logging.CRITICAL)  # it gives a traceback for each port scan, and its debug log holds audio


class Server:
    """Each client has a task of its own, and the model runs in threads, so no client waits for another's socket."""

    def __init__(self, detector: Detector, defaults: Mapping[str, Any], access: Access, max_connections: int) -> None:
        if max_connections < 1:
            raise ValTimingError(f"the most connections must be 1 or more, not {max_connections}")
        self._detector, self._defaults, self._access = detector, defaults, access
        self._max_connections = max_connections
        self._clients: dict[ServerConnection, Client] = {}

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[int]:
        """Gives the port. On leaving, it closes every connection."""
        try:
            server = await serve(
                self._converse,
                host,
                port,
                process_request=self._admit,
                compression=None,
                max_size=MAX_MESSAGE,
                max_queue=BACKLOG,
                write_limit=UNREAD,
                open_timeout=PATIENCE,
                close_timeout=PATIENCE,
                logger=_library_logger,
            )
        except (OSError, OverflowError) as error:
            raise ValTimingError(f"cannot listen on {host} at port {port}: {error}") from error
        try:
            yield next(iter(server.sockets)).getsockname()[1]
        finally:
            server.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(server.wait_closed(), PATIENCE)
            for connection in list(self._clients):
                connection.transport.abort()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        self._clients = {one: client for one, client in self._clients.items() if one.state is not State.CLOSED}
        path, _, options = request.path.partition("?")
        pairs = parse_qsl(options, keep_blank_values=True)
        query = dict(pairs)
        if path == "/health":
            response = connection.respond(HTTPStatus.OK, json.dumps({"status": "ok"}))
            del response.headers["Content-Type"]
            response.headers["Content-Type"] = "application/json"
            return response
        if refusal := self._access.refusal(request.headers, query.get("token")):
            return connection.respond(*refusal)
        if path != "/":
            return connection.respond(HTTPStatus.NOT_FOUND, "the paths are / and /health")
        if len(self._clients) >= self._max_connections:
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, f"all {self._max_connections} places are taken")
        if len(query) < len(pairs):
            return connection.respond(HTTPStatus.BAD_REQUEST, "an option is given twice")
        try:
            self._clients[connection] = Client(self._detector, self._defaults, query)
        except ValTimingError as error:
            return connection.respond(HTTPStatus.BAD_REQUEST, str(error))
        return None

    async def _converse(self, connection: ServerConnection) -> None:
        try:
            connection.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, UNREAD)
            await _relay(connection, self._clients[connection])
        except ConnectionClosed:
            pass
        except TimeoutError:
            logger.warning("Dropped %s, which was not reading its messages.", connection.remote_address)
            connection.transport.abort()
        except ValTimingError as error:
            await connection.close(CloseCode.POLICY_VIOLATION, str(error)[:120])
        except Exception:
            logger.exception("The connection from %s failed.", connection.remote_address)
            raise
        finally:
            self._clients.pop(connection, None)


async def _relay(connection: ServerConnection, client: Client) -> None:
    run = asyncio.get_running_loop().run_in_executor
    async for message in connection:
        if isinstance(message, str):
            await _send(connection, await run(None, client.answer, message))
            continue
        client.audio.add(message)
        while client.due and connection.state is State.OPEN:
            await _send(connection, await run(None, client.hear))
        if connection.state is not State.OPEN:
            return


async def _send(connection: ServerConnection, messages: list[str]) -> None:
    for message in messages:
        async with asyncio.timeout(PATIENCE):
            await connection.send(message)
