"""The page, and what it asks of the server.

The browser holds a visitor's result and sends it along when it is needed. So a result outlasts a dropped connection
or a restart, and the server keeps nothing but live streams.
"""

import asyncio
import base64
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.audio.samples import MAX_RATE, MIN_RATE
from valtiming.inference.decision import Decision, decide
from valtiming.inference.detector import Detector
from valtiming.inference.store import EXAMPLE
from valtiming.space.analysis import Analysis, analyse
from valtiming.space.answers import as_file, explain
from valtiming.space.live import LiveStreams
from valtiming.space.settings import KEEP_MINUTES, MAX_CHANNELS, Refusal, Settings
from valtiming.space.uploads import Uploads, chunks
from valtiming.space.views import FORMAT_NAMES, HERE, render, render_page

_AT_ONCE = 8  # recordings being analysed; others wait


class Result(BaseModel, allow_inf_nan=False):
    """What a browser holds."""

    name: str
    seconds: float
    decisions: list[Decision]
    threshold: float = Field(ge=0, le=1)
    lanes: int = 0  # none for live audio, which is not kept

    def decided(self, settings: Settings) -> list[Decision]:
        return decide(self.decisions, self.threshold, settings.min_gap)


def add_page(app: FastAPI, detector: Detector, settings: Settings) -> None:
    threshold = detector.threshold if settings.threshold is None else settings.threshold
    page = render_page(
        detector=detector,
        name=Path(detector.name).resolve().name if Path(detector.name).exists() else detector.name,  # never a path
        threshold=threshold,
        figure=explain([], threshold)[0],
        example=EXAMPLE.name,
        suffixes=AUDIO_SUFFIXES,
        limits={
            "minutes": settings.max_minutes,
            "megabytes": settings.max_megabytes,
            "channels": MAX_CHANNELS,
            "lowest": MIN_RATE / 1000,
            "highest": MAX_RATE / 1000,
            "keep": KEEP_MINUTES,
        },
    )
    app.get("/")(lambda: HTMLResponse(page))
    app.get("/example")(lambda: FileResponse(EXAMPLE))
    app.mount("/page", StaticFiles(directory=HERE / "static"))
    app.exception_handler(Refusal)(lambda _, refusal: JSONResponse({"notice": refusal.key}, 400))

    @app.post("/answers")
    def answers(result: Result) -> dict[str, Any]:
        shown, rows = explain(result.decided(settings), result.threshold)
        return {
            "summary": render("summary", rows, shown, settings.min_gap),
            "rows": render("rows", rows, shown, result.lanes),
            "marks": [{"validate": row.decision.validate, "figure": row.figure} for row in rows],
        }

    @app.post("/download")
    def download(result: Result, format: Annotated[str, Query(pattern=f"^({'|'.join(FORMAT_NAMES)})$")]) -> Any:
        return as_file(result.name, result.seconds, result.decided(settings), format)


def add_recordings(app: FastAPI, detector: Detector, settings: Settings, folder: Path) -> None:
    uploads, turns = Uploads(folder, settings.max_megabytes), asyncio.Semaphore(_AT_ONCE)

    @app.post("/analyse")
    async def analyse_upload(request: Request, suffix: str = "") -> StreamingResponse:
        async with uploads.received(request, suffix) as path, turns:
            analysis = await asyncio.to_thread(analyse, detector, settings, path)
        return StreamingResponse(_lines(analysis), media_type="text/plain")


def add_live(app: FastAPI, streams: LiveStreams, settings: Settings) -> None:
    @app.post("/live")
    def open_stream(rate: Annotated[int, Query(ge=MIN_RATE, le=MAX_RATE)]) -> dict[str, str]:
        return {"token": streams.open(rate)}

    @app.post("/hear")
    async def hear(request: Request, last: bool) -> dict[str, Any]:
        pcm = b"".join([chunk async for chunk in chunks(request, settings.max_megabytes)])
        decisions, full = await asyncio.to_thread(streams.hear, request.headers.get("x-stream", ""), pcm, last)
        return {"decisions": decisions, "full": full}


def _lines(analysis: Analysis) -> Iterator[bytes]:
    """The result, and then each utterance's sound: the page is drawn while those are still arriving."""
    result = {
        "html": render("recording", analysis),
        "seconds": analysis.seconds,
        "decisions": list(map(asdict, analysis.decisions)),
        "lanes": len(analysis.lanes),
    }
    yield json.dumps(result).encode() + b"\n"
    for clip in analysis.clips:
        yield base64.b64encode(clip) + b"\n"
