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
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.audio.samples import MAX_RATE, MIN_RATE
from valtiming.inference.decision import Decision, decide
from valtiming.inference.detector import Detector
from valtiming.inference.store import EXAMPLE, EXAMPLE_TRANSCRIPT
from valtiming.space.analysis import Analysis, analyse, score_sentence
from valtiming.space.answers import as_file, explain
from valtiming.space.live import LiveStreams
from valtiming.space.settings import Refusal, Settings
from valtiming.space.transcripts import TRANSCRIPT_SUFFIXES
from valtiming.space.uploads import Uploads, chunks
from valtiming.space.views import FORMAT_NAMES, HERE, render, render_card, render_page


class Result(BaseModel, allow_inf_nan=False):
    """What a browser holds for one tab."""

    tab: Literal["recording", "live", "typed"]
    decisions: list[Decision]
    threshold: float = Field(ge=0, le=1)
    texts: list[str | None] = []  # each decision's words
    name: str = ""
    seconds: float = 0
    lanes: int = 1

    def min_gap(self, settings: Settings) -> float:
        return 0 if self.tab == "typed" else settings.min_gap

    def decided(self, settings: Settings) -> list[Decision]:
        return decide(self.decisions, self.threshold, self.min_gap(settings))


def add_page(app: FastAPI, detector: Detector, settings: Settings) -> None:
    threshold = detector.threshold if settings.threshold is None else settings.threshold
    card = render_card(detector.folder)
    page = render_page(
        detector=detector,
        name=Path(detector.name).resolve().name if Path(detector.name).exists() else detector.name,  # never a path
        has_card=card is not None,
        threshold=threshold,
        figure=explain([], threshold)[0],
        example=[EXAMPLE.name, EXAMPLE_TRANSCRIPT.name],
        audio_suffixes=AUDIO_SUFFIXES,
        transcript_suffixes=TRANSCRIPT_SUFFIXES,
        limits=settings.limits,
    )
    app.get("/")(lambda: HTMLResponse(page))
    if card is not None:
        app.get("/card")(lambda: HTMLResponse(card))
    app.get(f"/{EXAMPLE.name}")(lambda: FileResponse(EXAMPLE))
    app.get(f"/{EXAMPLE_TRANSCRIPT.name}")(lambda: FileResponse(EXAMPLE_TRANSCRIPT))
    app.mount("/page", StaticFiles(directory=HERE / "static"))
    app.exception_handler(Refusal)(lambda _, error: JSONResponse({"notice": error.key, "detail": error.detail}, 400))

    @app.post("/answers")
    def answers(result: Result) -> dict[str, Any]:
        shown, rows = explain(result.decided(settings), result.threshold)
        return {
            "summary": render("summary", rows, shown, result.min_gap(settings)),
            "rows": render("rows", rows, shown, result),
            "marks": [{"validate": row.decision.validate, "figure": row.figure} for row in rows],
        }

    @app.post("/download")
    def download(result: Result, format: Annotated[str, Query(pattern=f"^({'|'.join(FORMAT_NAMES)})$")]) -> Any:
        return as_file(result.name, result.seconds, result.decided(settings), format)

    @app.post("/sentence")
    def sentence(text: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
        return asdict(score_sentence(detector, text))


def add_recordings(
    app: FastAPI, detector: Detector, settings: Settings, uploads: Uploads, turns: asyncio.Semaphore
) -> None:
    @app.post("/analyse")
    async def analyse_upload(request: Request) -> StreamingResponse:
        async with uploads.received(request) as files, turns:
            if "audio" not in files:
                raise Refusal("no_recording")
            analysis = await asyncio.to_thread(analyse, detector, settings, files["audio"], files.get("transcript"))
        return StreamingResponse(_lines(analysis), media_type="text/plain")


def add_live(app: FastAPI, streams: LiveStreams, settings: Settings) -> None:
    @app.post("/live")
    def open_stream(rate: Annotated[int, Query(ge=MIN_RATE, le=MAX_RATE)]) -> dict[str, str]:
        return {"token": streams.open(rate)}

    @app.post("/hear")
    async def hear(request: Request, number: int, last: bool) -> dict[str, Any]:
        pcm = b"".join([chunk async for chunk in chunks(request, settings.max_megabytes)])
        decisions, full = await asyncio.to_thread(streams.hear, request.headers.get("x-stream", ""), number, pcm, last)
        return {"decisions": decisions, "full": full}


def _lines(analysis: Analysis) -> Iterator[bytes]:
    """The result, and then each utterance's sound: the page is drawn while those are still arriving."""
    result = {
        "html": render("recording", analysis),
        "seconds": analysis.seconds,
        "decisions": list(map(asdict, analysis.decisions)),
        "texts": analysis.texts,
        "lanes": len(analysis.voices),
    }
    yield json.dumps(result).encode() + b"\n"
    for clip in analysis.clips():
        yield base64.b64encode(clip) + b"\n"
