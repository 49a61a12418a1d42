"""The labelling page's server, on loopback.

Every address starts with a secret that only the terminal shows, so no other web page or user can read or answer.
Audio is asked for by row number, so no file outside the table can be named.
"""

import json
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from valtiming.annotate.listening import excerpt, lead_seconds
from valtiming.annotate.sheet import Sheet
from valtiming.audio.wav import wav_bytes
from valtiming.errors import ValTimingError

_FILES = {"": ("page.html", "text/html"), "css": ("page.css", "text/css"), "js": ("page.js", "text/javascript")}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

Reply = tuple[bytes, str]  # the body, and its type


class LabellingServer(ThreadingHTTPServer):
    def __init__(self, sheet: Sheet, port: int = 0, context: float = 4.0, show_drafts: bool = False) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise ValTimingError(f"cannot listen on port {port}: {error.strerror}") from error
        self.sheet, self.context, self.show_drafts = sheet, context, show_drafts
        self.secret = secrets.token_urlsafe(16)
        self.address = f"http://127.0.0.1:{self.server_port}/{self.secret}/"

    def reply(self, method: str, route: list[str]) -> Reply | None:
        match method, route:
            case "GET", [name] if name in _FILES:
                file, kind = _FILES[name]
                return Path(__file__).with_name(file).read_bytes(), f"{kind}; charset=utf-8"
            case "GET", ["audio", row] if self._has(row):
                return wav_bytes(excerpt(self.sheet.utterances[int(row)], self.context)), "audio/wav"
            case "GET", ["state"]:
                return _json(self._state())
            case "POST", ["reveal", row] if self._has(row):
                return _json(self.sheet.reveal(int(row)))
            case "POST", ["answer", row, answer] if self._has(row):
                self.sheet.answer(int(row), answer)
                return _json(self._state())
            case "POST", ["undo"]:
                self.sheet.undo()
                return _json(self._state())
        return None

    def _has(self, row: str) -> bool:
        return row.isdecimal() and len(row) < 10 and int(row) < len(self.sheet.rows)

    def _state(self) -> dict[str, Any]:
        sheet, index = self.sheet, self.sheet.current
        return {
            "table": sheet.path.name,
            "annotator": sheet.annotator,
            "total": len(sheet.rows),
            "counts": sheet.counts,
            "can_undo": sheet.latest is not None,
            "show_drafts": self.show_drafts,
            "item": None if index is None else self._item(index),
        }

    def _item(self, index: int) -> dict[str, Any]:
        utterance = self.sheet.utterances[index]
        return {
            "index": index,
            "file": Path(utterance.audio).name,
            "start": utterance.start or 0.0,
            "seconds": utterance.seconds,
            "lead": lead_seconds(utterance, self.context),
            "channel": utterance.channel,
            "speaker": utterance.speaker,
            "text": utterance.text,
            "has_draft": bool(self.sheet.hidden(index)),
        }


class _Handler(BaseHTTPRequestHandler):
    server: LabellingServer

    def do_GET(self) -> None:
        secret, *route = self.path.partition("?")[0].removeprefix("/").split("/")
        if not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return self._fail(HTTPStatus.FORBIDDEN, "Open the whole address that valtiming annotate printed last.")
        try:
            reply = self.server.reply(self.command, route)
        except (ValTimingError, OSError) as error:
            return self._fail(HTTPStatus.CONFLICT, str(error))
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
