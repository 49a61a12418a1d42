"""The page's layout and events."""

import base64
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from valtiming.inference.decision import Decision, decide
from valtiming.inference.detector import Detector
from valtiming.inference.output import FORMATS
from valtiming.inference.store import EXAMPLE
from valtiming.space.analysis import Analysis, analyse, as_file
from valtiming.space.language import LANGUAGES, ChosenLanguage
from valtiming.space.live import LiveStreams
from valtiming.space.settings import KEEP_MINUTES, Refusal, Settings
from valtiming.space.views import HERE, WORDS, render

I18N = gr.I18n(**{code: {key: pair[i] or "" for key, pair in WORDS.items()} for i, code in enumerate(LANGUAGES)})
# Every font is Gradio's own or the system's, so the page contacts no other host.
_FONTS = [gr.themes.LocalFont("IBM Plex Sans"), "Hiragino Sans", "Noto Sans CJK JP", "Yu Gothic UI", "sans-serif"]
LOOK = {
    "theme": gr.themes.Base(primary_hue="teal", neutral_hue="stone", font=_FONTS, font_mono="monospace").set(
        block_radius="12px",
        block_info_text_color="*neutral_500",
        button_large_radius="12px",
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_hover="*primary_800",
        color_accent="*primary_600",
    ),
    "css_paths": HERE / "page.css",
    "head": "<style>.app { max-width: 1180px !important; padding-inline: min(3.5vw, 32px) !important }</style>",
    "i18n": I18N,
    "app_kwargs": {"middleware": [Middleware(ChosenLanguage)]},
}

_SWEEP_SECONDS = 10
_QUICK: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "concurrency_limit": None}


class Page:
    def __init__(self, detector: Detector, settings: Settings) -> None:
        self._detector, self._settings = detector, settings
        self._threshold = detector.threshold if settings.threshold is None else settings.threshold
        self.streams = LiveStreams(detector, settings)
        name = Path(detector.name).resolve().name if Path(detector.name).exists() else detector.name  # never a path
        sweep = (_SWEEP_SECONDS, 60 * KEEP_MINUTES - 2 * _SWEEP_SECONDS)
        with gr.Blocks(title="valtiming", analytics_enabled=False, delete_cache=sweep) as self.blocks:
            _html(render("header", name, detector.label_meaning, detector.is_starter), "header.js")
            with gr.Tab(I18N("recording_tab")):
                self._recording_tab()
            with gr.Tab(I18N("live_tab")):
                self._live_tab()
            _html(render("footer", settings, KEEP_MINUTES))

    def _recording_tab(self) -> None:
        with gr.Row(equal_height=True):
            audio = gr.Audio(
                type="filepath",
                label=I18N("source"),
                elem_id="source",
                buttons=[],
                editable=False,
                waveform_options={"show_recording_waveform": False},  # slow to draw, and ours is just below
                scale=3,
                min_width=300,
            )
            with gr.Column(scale=2, min_width=300):
                example = gr.Button(I18N("example"), variant="primary", elem_id="example")
                threshold = self._slider("threshold")
                with gr.Row(elem_id="saving"):
                    format = gr.Dropdown(
                        list(FORMATS), value="csv", label=I18N("format"), container=False, min_width=120
                    )
                    download = gr.Button(I18N("download"), interactive=False, elem_id="download", min_width=120)
        result = _html(render("note", "waiting"), "result.js", elem_id="result")
        analysis, file = gr.State(), gr.JSON(visible=False)

        example.click(lambda: EXAMPLE.resolve(), None, audio, **_QUICK)
        audio.change(None, audio, js="file => dispatchEvent(new CustomEvent('vt-audio', {detail: file?.url}))")
        audio.change(
            self._analyse, [audio, threshold], [analysis, result, download], api_name="detect", concurrency_limit=8
        ).then(self._redraw, [analysis, threshold], result, **_QUICK)  # the slider may have moved meanwhile
        threshold.change(self._redraw, [analysis, threshold], result, **_QUICK)
        download.click(self._download, [analysis, threshold, format], file, **_QUICK).success(
            None, file, js="file => dispatchEvent(new CustomEvent('vt-save', {detail: file}))"
        )

    def _live_tab(self) -> None:
        def open_stream(sampling_rate: int) -> dict[str, Any]:
            try:
                return {"token": self.streams.open(sampling_rate)}
            except Refusal as refusal:
                return {"notice": refusal.key}

        def hear(chunk: dict[str, Any]) -> dict[str, Any]:
            try:
                decisions, full = self.streams.hear(chunk["token"], base64.b64decode(chunk["pcm"]), chunk["last"])
            except Refusal as refusal:
                return {"decisions": [], "notice": refusal.key}
            return {"decisions": list(map(asdict, decisions)), "notice": "full" if full else None}

        def show(threshold: float, event: gr.EventData) -> tuple[list[Decision], str]:
            decisions = [Decision(**decision) for decision in event.decisions]
            return decisions, self._heard(decisions, threshold)

        with gr.Row(equal_height=True):
            with gr.Column(scale=3, min_width=300):
                microphone = _html(
                    render("microphone", self._settings), "live.js", server_functions=[open_stream, hear]
                )
            with gr.Column(scale=2, min_width=300):
                threshold = self._slider("live-threshold")
        heard, decisions = _html(render("heard", [], 0), elem_id="heard"), gr.State([])
        microphone.change(show, threshold, [decisions, heard], **_QUICK)
        threshold.change(self._heard, [decisions, threshold], heard, **_QUICK)

    def _slider(self, id: str) -> gr.Slider:
        words = {"label": I18N("threshold"), "info": I18N("threshold_info")}
        return gr.Slider(0, 1, round(self._threshold, 3), step=0.001, elem_id=id, **words)

    def _decide(self, decisions: list[Decision], slider: float) -> list[Decision]:
        """Where the slider has not moved, the threshold is the exact one that it was rounded from."""
        threshold = self._threshold if slider == round(self._threshold, 3) else slider
        return decide(decisions, threshold, self._settings.min_gap)

    def _analyse(self, path: str | None, threshold: float) -> tuple[Analysis | None, str, gr.Button]:
        if path is None:
            return None, render("note", "waiting"), gr.Button(interactive=False)
        try:
            analysis = analyse(self._detector, self._settings, Path(path))
        except Refusal as refusal:
            return None, render("refusal", refusal), gr.Button(interactive=False)
        return analysis, self._redraw(analysis, threshold), gr.Button(interactive=True)

    def _redraw(self, analysis: Analysis | None, threshold: float) -> str:
        if analysis is None:
            return gr.skip()
        return render("result", analysis, self._decide(analysis.decisions, threshold), threshold)

    def _download(self, analysis: Analysis, threshold: float, format: str) -> dict[str, str]:
        return as_file(analysis, self._decide(analysis.decisions, threshold), format)

    def _heard(self, decisions: list[Decision], threshold: float) -> str:
        return render("heard", self._decide(decisions, threshold), threshold)


def _html(value: str, script: str | None = None, **options: Any) -> gr.HTML:
    code = (HERE / script).read_text(encoding="utf-8") if script else None
    return gr.HTML(value, js_on_load=code, apply_default_css=False, elem_classes="vt", **options)
