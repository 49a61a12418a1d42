import base64
import io
import json
import os
import socket
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from browsing import chromium, visit
from encoding import encode
from scripted import calm, scripted_detector, upset
from speech import RATE, silence, utterance, write
from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.inference.decision import Reading, decide
from valtiming.inference.output import render
from valtiming.space import uploads
from valtiming.space.server import running
from valtiming.space.settings import Settings

DETECTOR = scripted_detector({"neutral": 0.3, "sadness": 0.7})
SETTINGS = Settings(max_minutes=1, min_gap=4)
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
ROWS, ALERT, NUMBER, RANGE = ".vt-row:visible", ".vt-alert:visible", "[type=number]:visible", "[type=range]:visible"
PLAYING = "[...document.querySelectorAll('audio')].filter((audio) => !audio.paused).map((audio) => audio.id)"
WATCH_MICROPHONE = """() => {
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (options) => (window.microphone = await open(options));
}"""


def spoken(*lines):
    return np.concatenate([silence(0.5), *(part for line in lines for part in (line, silence(0.7)))])


class Demo(ExitStack):
    """The one server. It keeps its port when it is started again."""

    def __init__(self):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def start(self):
        self.address = self.enter_context(running(DETECTOR, SETTINGS, port=self.port))
        self.folder = Path(os.environ["GRADIO_TEMP_DIR"])

    def kept(self):
        return [file for file in self.folder.rglob("*") if file.is_file()]

    def post(self, route, body, **headers):
        return urllib.request.urlopen(urllib.request.Request(self.address + route, body, headers)).read()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = write(tmp_path_factory.mktemp("microphone") / "voice.wav", spoken(calm(0), upset(2)), 48_000)
    fakes = "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"
    with chromium(*fakes, f"--use-file-for-fake-audio-capture={microphone}%noloop") as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(browser):
    with Demo() as demo:
        demo.start()
        assert demo.folder.stat().st_mode & 0o077 == 0
        yield demo
    assert not demo.folder.exists()


@pytest.fixture
def page(browser, demo):
    with visit(browser, demo.address) as page:
        yield page


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return write(tmp_path_factory.mktemp("talk") / "talk.wav", spoken(upset(0), calm(1), calm(2)), 44_100)


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Nearly a minute, with a channel for each speaker."""
    turns = [np.outer(np.eye(2)[i % 2], spoken((upset if i % 5 == 1 else calm)(i)[: 2 * RATE])) for i in range(18)]
    return write(tmp_path_factory.mktemp("call") / "call.wav", np.concatenate(turns, axis=1))


def upload(page, file):
    decisions = DETECTOR.detect(file)
    page.set_input_files("[type=file]", file)
    expect(page.locator(".vt-name")).to_have_text(file.name)
    expect(page.locator(ROWS)).to_have_count(len(decisions))
    return decisions


def download(page, format="CSV"):
    page.select_option("select:visible", label=format)
    with page.expect_download() as started:
        page.click(".vt-download:visible")
    return started.value.suggested_filename, started.value.path().read_text()


def says(page, selector, words):
    expect(page.locator(selector)).to_contain_text(words, use_inner_text=True)


def throttle(page, up=-1, down=-1):
    conditions = {"offline": False, "latency": 0, "uploadThroughput": up, "downloadThroughput": down}
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", conditions)
    return lambda: session.send("Network.emulateNetworkConditions", conditions | {"downloadThroughput": -1})


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_upload_threshold_and_download(page, demo, talk, monkeypatch):
    decisions = upload(page, talk)
    assert not demo.kept()
    says(page, ".vt-probability", ["0.900", "0.100", "0.100"])
    says(page, ".vt-row .vt-emotion", ["sadness"] * 3)
    says(page, ".vt-time >> nth=0", f"0:{decisions[0].start:04.1f}–0:{decisions[0].end:04.1f}")
    assert not page.locator("mark").count()
    monkeypatch.setattr(DETECTOR, "detect", lambda *args, **options: pytest.fail("the model ran again"))
    for threshold, count in ((1, 0), (0.05, 2)):
        page.fill(RANGE, str(threshold))
        expect(page.locator(".vt-utterance.vt-validate")).to_have_count(count)
    assert download(page) == ("talk.csv", render("talk.wav", decide(decisions, 0.05, SETTINGS.min_gap), "csv"))
    assert download(page, "ELAN")[0] == "talk.eaf"
    page.click(".vt-reset:visible")
    says(page, ".vt-rule", "0.500")


def test_the_example_is_credited_and_called_an_illustration(page):
    page.click("#example")
    says(page, ".vt-drawing:visible", "illustration")
    says(page, ".vt-speaker", ["Channel 0", "Channel 1"])
    says(page, "footer", "Tohoku University (CC BY 4.0)")
    says(page, "header", "To validate is")


@pytest.mark.parametrize("way", ["leaving", "stalling"])
def test_an_upload_that_breaks_off_is_deleted(page, demo, call, monkeypatch, way):
    if way == "stalling":
        monkeypatch.setattr(uploads, "STALL_SECONDS", 1)
    throttle(page, up=100_000 if way == "leaving" else 2_000)
    page.set_input_files("[type=file]", call)
    says(page, ".vt-progress", "Uploading")
    until(demo.kept)
    if way == "leaving":
        page.goto("about:blank")
    until(lambda: not demo.kept())


def test_gradios_own_upload_route_keeps_nothing(demo):
    body = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.wav"\r\n\r\nsound\r\n--b--\r\n'
    with pytest.raises(urllib.error.HTTPError, match="413"):
        demo.post("gradio_api/upload", body, **{"content-type": "multipart/form-data; boundary=b"})
    assert not any(file.stat().st_size for file in demo.kept())


@pytest.mark.parametrize(
    ("tab", "button", "other"), [("Live", "#listen", "Recording"), ("Recording", "#record", "Live")]
)
def test_leaving_a_tab_stops_its_microphone(page, tab, button, other):
    page.evaluate(WATCH_MICROPHONE)
    page.get_by_role("tab", name=tab).click()
    page.click(button)
    page.wait_for_function("window.microphone?.active")
    page.get_by_role("tab", name=other).click()
    page.wait_for_function("!microphone.active")
    expect(page.locator(button)).to_have_attribute("aria-pressed", "false")


def test_switching_language_keeps_the_result(page, talk):
    upload(page, talk)
    for language, answer, emotion in (("en", "Validate", "sadness"), ("ja", "バリデーション", "悲しみ")) * 2:
        page.click(f"[data-language={language}]")
        says(page, ".vt-validate .vt-answer", answer)
        says(page, ".vt-row .vt-emotion", [emotion] * 3)
    page.reload()
    says(page, "#choose", "ファイルを選ぶ")


@pytest.mark.parametrize("outage", ["network", "restart"])
def test_an_outage_gets_a_message_and_the_result_outlasts_it(page, demo, talk, outage):
    decisions = upload(page, talk)
    page.context.set_offline(True) if outage == "network" else demo.close()
    try:
        page.fill(RANGE, "1")
        says(page, ALERT, "Check your connection, and try again")
        expect(page.locator(RANGE)).to_have_value("0.5")
        says(page, ".vt-rule", "0.500")
        with page.expect_event("requestfailed"):
            page.click(".vt-download:visible")
        says(page, ALERT, "Check your connection, and try again")
        page.click(".vt-row >> nth=1")
        expect(page.locator(".vt-row.vt-playing")).to_have_count(1)
    finally:
        page.context.set_offline(False) if outage == "network" else demo.start()
    page.fill(RANGE, "1")
    says(page, "h2", "Validate after 0 of 3")
    assert download(page)[1] == render("talk.wav", decide(decisions, 1), "csv")
    expect(page.locator(ALERT)).to_have_count(0)


def test_what_detect_reads_is_accepted_and_plays(page, tmp_path):
    assert set(AUDIO_SUFFIXES) <= set(page.get_attribute("[type=file]", "accept").split(","))
    kinds = {"webm": "libopus", "mp4": "aac", "caf": "pcm_s16le", "aiff": "pcm_s16be", "m4a": "alac"}
    for suffix, codec in kinds.items():
        file = encode(tmp_path / f"<b>talk.{suffix}", codec, spoken(calm(1)), video=suffix == "mp4")
        (decision,) = upload(page, file)
        page.click(".vt-row")
        expect(page.locator(".vt-row.vt-playing")).to_have_count(1)
        assert page.evaluate("clip.duration") == pytest.approx(decision.end - decision.start, abs=0.01)


def test_a_long_call_has_an_overview_and_its_utterances_play_once_loaded(page, call):
    hurry = throttle(page, down=150_000)
    last = len(upload(page, call)) - 1
    row, utterance = (page.locator(f".vt-{kind}[data-index='{last}']") for kind in ("row", "utterance"))
    expect(page.locator(".vt-overview .vt-validate")).to_have_count(4)
    strip = page.locator(".vt-strip")
    strip.click(position={"x": strip.bounding_box()["width"] - 2, "y": 10})
    assert page.evaluate("document.querySelector('.vt-scroll').scrollLeft") > 500
    expect(row).not_to_be_in_viewport()
    utterance.click()
    expect(row).to_be_in_viewport()
    row.click()  # an impatient second click
    assert "vt-loading" in row.get_attribute("class")
    hurry()
    expect(page.locator(".vt-row.vt-playing")).to_have_attribute("data-index", str(last))


def test_one_sound_plays_at_a_time(page, talk):
    upload(page, talk)
    page.evaluate("whole.loop = clip.loop = true")
    page.click(".vt-row >> nth=0")
    expect(page.locator(".vt-playing")).to_have_count(3)
    page.evaluate("whole.play()")
    assert page.evaluate(PLAYING) == ["whole"]
    page.click(".vt-row >> nth=1")
    expect(page.locator(".vt-row.vt-playing")).to_have_attribute("data-index", "1")
    assert page.evaluate(PLAYING) == ["clip"]
    page.click(".vt-row >> nth=1")
    assert page.evaluate(PLAYING) == []


def test_each_refusal_is_in_japanese_and_names_its_one_cause(browser, demo, tmp_path):
    for name, content in (("empty.wav", b""), ("notes.txt", b"not a sound"), ("huge.wav", bytes(21 * 2**20))):
        (tmp_path / name).write_bytes(content)
    refusals = {
        write(tmp_path / "long.flac", silence(61)): "長さが上限の1分を",
        write(tmp_path / "wide.wav", np.zeros((9, RATE))): "チャンネル数が上限の8を",
        write(tmp_path / "slow.wav", silence(1), 2000): "4〜768 kHz",
        encode(tmp_path / "picture.mp4", "aac", video=True): "音声トラックがありません",
        tmp_path / "huge.wav": "上限の 20 MB を",
        tmp_path / "empty.wav": "空です",
        tmp_path / "notes.txt": "音声ファイルではない",
    }
    with visit(browser, demo.address, locale="ja-JP") as page:
        for file, words in refusals.items():
            page.set_input_files("[type=file]", file)
            says(page, ALERT, words)
            expect(page.locator(".vt-download:visible")).to_be_disabled()
        page.set_input_files("[type=file]", write(tmp_path / "quiet.wav", silence(1)))
        says(page, "h2", "発話が見つかりませんでした")
        expect(page.locator(ALERT)).to_have_count(0)
    with pytest.raises(urllib.error.HTTPError) as refused:
        demo.post("analyse", bytes(20 * 2**20 + 1))
    assert json.load(refused.value) == {"notice": "too_large"}
    assert not any(file.stat().st_size for file in demo.kept())


def test_a_file_that_was_cut_short_says_so(page, talk, tmp_path):
    (tmp_path / "cut.wav").write_bytes(talk.read_bytes()[:300_000])
    upload(page, tmp_path / "cut.wav")
    says(page, ".vt-repaired", "could not be read as it stands")


def test_each_row_agrees_with_the_rule_shown(page, talk, monkeypatch):
    monkeypatch.setattr(DETECTOR._backend, "read", lambda clip, scores=cycle([0.4996, 0.8, 0.7]): Reading(next(scores)))  # noqa: B008
    upload(page, talk)
    says(page, ".vt-rule", "0.500 or above. Within 4 s")
    expect(page.locator(".vt-probability")).to_have_text(["0.4996", "0.800", "0.700"])
    says(page, ".vt-answer", ["Keep listening", "Validate", "Too soon"])
    assert not page.locator(".vt-emotion").count()
    page.fill(NUMBER, "0.75")
    for typed in ("", "7"):
        page.fill(NUMBER, typed)
        page.keyboard.press("Tab")
        says(page, ALERT, "a number from 0 to 1")
        expect(page.locator(NUMBER)).to_have_value("0.75")
        says(page, ".vt-rule", "0.750")
        says(page, ".vt-answer", ["Keep listening", "Validate", "Keep listening"])


def test_live_decisions_follow_the_threshold_and_can_be_downloaded(page, demo):
    page.get_by_role("tab", name="Live").click()
    page.click("#listen")
    says(page, ".vt-answer", ["Validate", "Keep listening"])
    assert not any(file.stat().st_size for file in demo.kept())
    page.click("#listen")
    expect(page.locator("#listen")).to_be_enabled()
    page.fill(RANGE, "1")
    says(page, "h2", "Validate after 0 of 2")
    name, text = download(page, "JSON Lines")
    assert name == "microphone.jsonl"
    assert [(row["probability"], row["validate"]) for row in map(json.loads, text.splitlines())] == [
        (0.1, False),
        (0.9, False),
    ]
    expect(page.locator(ALERT)).to_have_count(0)


def test_a_recording_made_on_the_page_is_analysed(page):
    page.click("#record")
    page.wait_for_timeout(2000)
    page.click("#record")
    expect(page.locator(".vt-name")).to_have_text("recording.webm")
    expect(page.locator(ROWS).first).to_be_visible()


@pytest.mark.parametrize("language", ["en", "ja"])
def test_on_a_phone_labels_stay_apart_and_buttons_are_large(browser, demo, call, language):
    boxes = "(all) => all.filter((one) => one.checkVisibility()).map((one) => one.getBoundingClientRect().toJSON())"
    with visit(browser, f"{demo.address}?lang={language}", **PHONE) as page:
        upload(page, call)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        for box in page.eval_on_selector_all("button:not(.vt-utterance), input, select", boxes):
            assert min(box["width"], box["height"]) >= 44
        for labels in (".vt-caption b", ".vt-axis span", ".vt-row > span"):
            found = page.eval_on_selector_all(labels, boxes)
            edges = np.array([[box[side] for side in ("left", "top", "right", "bottom")] for box in found])
            overlapping = (edges[:, None, :2] < edges[None, :, 2:]).all(axis=2)
            assert (overlapping & overlapping.T).sum() == len(found) > 1, labels


def test_eight_visitors_at_once_each_get_their_own_result_and_sound(demo, tmp_path):
    files = [write(tmp_path / str(index) / "talk.wav", spoken(utterance(index))) for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda file: demo.post("analyse", file.read_bytes()).splitlines(), files))
    for file, (result, sound) in zip(files, answers, strict=True):
        (decision,) = DETECTOR.detect(file)
        assert [found["end"] for found in json.loads(result)["decisions"]] == [decision.end]
        samples = soundfile.read(file)[0][round(decision.start * RATE) : round(decision.end * RATE)]
        np.testing.assert_allclose(soundfile.read(io.BytesIO(base64.b64decode(sound)))[0], samples, atol=1e-3)
