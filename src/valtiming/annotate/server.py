"""The labelling page's server, on loopback.

Every address starts with a secret that only the terminal shows, so no other web page or user can read or answer.
Audio is asked for by row number, so no file outside the table can be named.
"""

import json
import logging
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from valtiming.annotate.sheet import Refusal
from valtiming.annotate.views import Views
from valtiming.data_builders.answers.sheets import ANSWERS
from valtiming.errors import ValTimingError

_FILES = {"": "page.html", **{name: name for name in ("page.css", "page.js", "player.js")}}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_CHOICES = {**{answer: answer for answer in ANSWERS}, "clear": None}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

Reply = tuple[bytes, str]  # the body, and its type

logger = logging.getLogger(__name__)


class LabellingServer(ThreadingHTTPServer):
    def __init__(self, views: Views, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise ValTimingError(f"cannot listen on port {port}: {error.strerror}") from error
        self.views = views
        self.secret = secrets.token_urlsafe(16)
        self.address = f"http://127.0.0.1:{self.server_port}/{self.secret}/"

    def reply(self, method: str, route: list[str]) -> Reply | None:
        views = self.views
        match method, route:
            case "GET", [name] if name in _FILES:
                kind = _TYPES[Path(_FILES[name]).suffix]
                return Path(__file__).with_name(_FILES[name]).read_bytes(), f"{kind}; charset=utf-8"
            case "GET", ["audio", row] if self._has(row):
                return views.audio(int(row)), "audio/wav"
            case "GET", ["unanswered" | "skipped" as kind]:
                return _json(getattr(views, kind)(-1))
            case "GET", ["unanswered" | "skipped" | "earlier" | "row" as kind, row] if self._has(row):
                return _json(getattr(views, kind)(int(row)))
            case "POST", ["reveal", row] if self._has(row):
                return _json(views.sheet.reveal(int(row)))
            case "POST", ["answer", row, version, answer] if self._has(row) and _whole(version) and answer in _CHOICES:
                return _json(views.answered(int(row), _CHOICES[answer], int(version)))
        return None

    def _has(self, row: str) -> bool:
        return _whole(row) and int(row) < len(self.views.sheet.rows)


class _Handler(BaseHTTPRequestHandler):
    server: LabellingServer

    def do_GET(self) -> None:
        secret, *route = self.path.partition("?")[0].removeprefix("/").split("/")
        if not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return self._fail(HTTPStatus.FORBIDDEN, "Open the whole address that valtiming annotate printed last.")
        try:
            reply = self.server.reply(self.command, route)
        except Refusal as refusal:
            logger.warning("%s", refusal)
            return self._fail(HTTPStatus.CONFLICT, refusal.reason)
        return self._send(HTTPStatus.OK, *reply) if reply else self._fail(HTTPStatus.NOT_FOUND, "No such page.")

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _fail(self, status: HTTPStatus, message: str) -> None:
        self._send(status, message.encode(errors="replace"), "text/plain; charset=utf-8")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        with suppress(ConnectionError):  # the page has moved on
            self.send_response(status)
            for name, value in {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


def _json(value: object) -> Reply:
    return json.dumps(value).encode(), "application/json"


def _whole(text: str) -> bool:
    return text.isdecimal() and len(text) < 10
