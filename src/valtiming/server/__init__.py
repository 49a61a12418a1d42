"""Decisions over a WebSocket. Audio and text stay in memory, and only until they have been judged."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.asyncio.server import serve
from websockets.protocol import State

from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.server.access import Access
from valtiming.server.client import Client
from valtiming.server.connection import BUFFER, PATIENCE, Connection

MAX_MESSAGE = 1 << 20  # bytes
DRAIN = 8.0  # the most seconds that stopping takes: Docker kills a container after 10

logger = logging.getLogger(__name__)
_library_logger = logging.getLogger(f"{__name__}.websockets")
_library_logger.setLevel(logging.CRITICAL)  # it gives a traceback for each port scan, and its debug log holds audio


class Server:
    """Admits clients, and logs who came and went. The log holds nothing that a client sent."""

    def __init__(self, detector: Detector, defaults: Mapping[str, Any], access: Access, max_connections: int) -> None:
        if max_connections < 1:
            raise ValTimingError(f"the most connections must be 1 or more, not {max_connections}")
        self._detector, self._defaults, self._access = detector, defaults, access
        self._max_connections = max_connections
        self._connections: set[Connection] = set()

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[int]:
        """Gives the port. On leaving, it answers what each client has sent, and then closes."""
        try:
            server = await serve(
                self._converse,
                host,
                port,
                create_connection=Connection,
                process_request=self._admit,
                compression=None,
                max_size=MAX_MESSAGE,
                write_limit=BUFFER,
                open_timeout=PATIENCE,
                close_timeout=PATIENCE,
                ping_interval=None,  # a `Connection` sends its own
                logger=_library_logger,
            )
        except (OSError, OverflowError) as error:
            raise ValTimingError(f"cannot listen on {host} at port {port}: {error}") from error
        try:
            yield next(iter(server.sockets)).getsockname()[1]
        finally:
            server.close(close_connections=False)
            with suppress(TimeoutError):
                async with asyncio.timeout(DRAIN):
                    await asyncio.gather(server.wait_closed(), *map(Connection.finish, self._connections))
            for connection in self._connections:
                connection.transport.abort()

    def _admit(self, connection: Any, request: Request) -> Response | None:
        self._connections = {one for one in self._connections if one.state is not State.CLOSED}
        path, _, options = request.path.partition("?")
        if path == "/health":
            return self._health(connection)
        if refusal := self._refusal(connection, request, path, parse_qsl(options, keep_blank_values=True)):
            logger.warning("Refused %s: %d %s.", _peer(connection), refusal[0], refusal[0].phrase)
            return connection.respond(*refusal)
        self._connections.add(connection)
        return None

    def _refusal(
        self, connection: Connection, request: Request, path: str, pairs: list[tuple[str, str]]
    ) -> tuple[HTTPStatus, str] | None:
        """If there is none, the connection gets its `client`."""
        query = dict(pairs)
        if refusal := self._access.refusal(request.headers, query.get("token")):
            return refusal
        if path != "/":
            return HTTPStatus.NOT_FOUND, "the paths are / and /health"
        if len(self._connections) >= self._max_connections:
            return HTTPStatus.SERVICE_UNAVAILABLE, f"all {self._max_connections} places are taken"
        if len(query) < len(pairs):
            return HTTPStatus.BAD_REQUEST, "an option is given twice"
        try:
            connection.client = Client(self._detector, self._defaults, query)
        except ValTimingError as error:
            return HTTPStatus.BAD_REQUEST, str(error)
        return None

    def _health(self, connection: Connection) -> Response:
        full = len(self._connections) >= self._max_connections
        body = {"status": "full" if full else "ok", "connections": len(self._connections)}
        response = connection.respond(HTTPStatus.SERVICE_UNAVAILABLE if full else HTTPStatus.OK, json.dumps(body))
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "application/json"
        return response

    async def _converse(self, connection: Any) -> None:
        peer = _peer(connection)
        logger.info("Connected %s; %d open.", peer, len(self._connections))
        try:
            await connection.converse()
        except ConnectionClosed:
            pass
        except TimeoutError:
            logger.warning("Dropped %s, which was not reading its messages.", peer)
            connection.transport.abort()
        except ValTimingError as error:
            await connection.close(CloseCode.POLICY_VIOLATION, str(error)[:120])
        except Exception:
            logger.exception("The connection from %s failed.", peer)
            raise
        finally:
            self._connections.discard(connection)
            logger.info("Closed %s with code %d.", peer, connection.close_code or CloseCode.ABNORMAL_CLOSURE)


def _peer(connection: Connection) -> str:
    host, port, *_ = connection.remote_address or ("unknown", 0)
    return f"{host} port {port}"
