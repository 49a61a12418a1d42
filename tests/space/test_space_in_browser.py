import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import httpx
import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from browsing import chromium, visit
from demo_server import DETECTOR, SETTINGS, Demo, spoken, transcribe, until
from encoding import encode
from scripted import calm, upset
from speech import RATE, silence, utterance, write
from valtiming.audio import load_audio
from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.formats.tables import read_table
from valtiming.inference.decision import Reading, decide
from valtiming.inference.output import render
from valtiming.inference.store import EXAMPLE_TRANSCRIPT
from valtiming.space import uploads

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
ROWS, ALERT, NUMBER, RANGE = ".vt-row:visible", ".vt-alert:visible", "[type=number]:visible", "[type=range]:visible"
PLAYING = "[...document.querySelectorAll('audio')].filter((audio) => !audio.paused).map((audio) => audio.id)"
WATCH_MICROPHONE = """() => {
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (options) => (window.microphone = await open(options));
}"""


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


def analysed(demo, audio):
    return httpx.post(f"{demo.address}analyse", files={"audio": audio}, timeout=60)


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


def listen(page):
    page.get_by_role("tab", name="Live").click()
    page.click("#listen")


def stop_listening(page):
    page.click("#listen")
    expect(page.locator("#listen")).to_be_enabled()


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


def test_the_example_brings_its_words_and_gloss_and_is_called_an_illustration(page):
    lines = read_table(EXAMPLE_TRANSCRIPT).rows
    page.click("#example")
    says(page, ".vt-drawing:visible", "illustration")
    says(page, ".vt-speaker", ["Channel 0", "Channel 1"])
    expect(page.locator(".vt-text")).to_have_text([line["text"] for line in lines])
    expect(page.locator(".vt-gloss:visible")).to_have_text([line["english"] for line in lines])
    says(page, "footer", "Tohoku University (CC BY 4.0)")
    says(page, "header", "To validate is")


def test_a_transcript_shows_the_words_and_what_the_voice_and_the_words_each_gave(page, demo, talk, tmp_path):
    texts = ["It is <b>fine</b>", "My dog died", "..."]
    transcript = transcribe(talk, tmp_path / "talk.csv", *texts)
    upload(page, talk)
    with page.expect_file_chooser() as chooser:
        page.click("#add-transcript")
    chooser.value.set_files(transcript)
    expect(page.locator(".vt-text")).to_have_text(texts)
    expect(page.locator(".vt-probability")).to_have_text(["0.900", "0.800", "0.100"])
    expect(page.locator(".vt-part-voice b")).to_have_text(["0.900", "0.100"])
    expect(page.locator(".vt-part-words b")).to_have_text(["0.200", "0.800"])
    assert not demo.kept()
    (tmp_path / "late.srt").write_text("1\n00:00:40,000 --> 00:00:42,000\nHello\n")
    (tmp_path / "timeless.csv").write_text("text\nHello\n")
    for name, cause in (("late.srt", "lies past the end"), ("timeless.csv", "start")):
        page.set_input_files("[type=file]", [talk, tmp_path / name])
        says(page, ".vt-alert:visible b", name)
        says(page, ".vt-alert:visible small", cause)
        assert str(demo.folder) not in page.inner_text(ALERT)
        expect(page.locator(".vt-text")).to_have_text(texts)
    page.click("#remove-transcript")
    expect(page.locator(".vt-probability")).to_have_text(["0.900", "0.100", "0.100"])


def test_a_typed_sentence_is_scored_with_no_gap_between_validations(page):
    page.get_by_role("tab", name="Text").click()
    page.get_by_role("button", name="My mother died").click()
    for count, text in enumerate(["<i>It died</i>", "Good morning", "???"], 1):
        expect(page.locator(ROWS)).to_have_count(count)
        page.fill("#sentence", text)
        page.keyboard.press("Enter")
    says(page, ALERT, "no words that it can read")
    says(page, ".vt-text", ["Good morning", "<i>It died</i>", "My mother died"])
    says(page, ".vt-probability", ["0.200", "0.800", "0.800"])
    says(page, ".vt-answer", ["Keep listening", "Validate", "Validate"])
    page.fill(RANGE, "0.9")
    says(page, "h2", "Validate after 0 of 3")


def test_the_page_explains_its_marks_and_links_to_the_card_and_the_api(page, demo, talk):
    upload(page, talk)
    says(page, ".vt-feeling >> nth=0", "Emotion: sadness")
    says(page, ".vt-legend :has(> .vt-pin)", "The moment to validate")
    page.goto(demo.address + page.get_by_role("link", name="Model card").get_attribute("href"))
    expect(page.locator("table").first).to_be_visible()
    assert "license:" not in page.inner_text("body")
    page.goto(f"{demo.address}?view=api")
    says(page, "#api pre:visible", f'Client("{demo.address}")')


def test_the_playhead_follows_an_utterance_and_the_whole_recording(page, talk):
    decisions = upload(page, talk)
    head = page.locator(".vt-timeline > .vt-playhead")
    start, last = (page.locator(".vt-utterance").nth(index).bounding_box() for index in (1, 2))
    expect(head).to_be_hidden()
    page.evaluate("clip.loop = true")
    page.click(".vt-row >> nth=1")
    middle = start["x"] + start["width"] / 2
    page.wait_for_function(
        "(x) => document.querySelector('.vt-timeline > .vt-playhead').getClientRects()[0]?.x > x", arg=middle
    )
    assert start["x"] - 2 <= head.bounding_box()["x"] <= start["x"] + start["width"] + 2
    page.click(".vt-row >> nth=1")
    expect(head).to_be_hidden()
    page.evaluate("(time) => (whole.currentTime = time)", decisions[2].start)
    expect(head).to_be_visible()
    assert head.bounding_box()["x"] == pytest.approx(last["x"], abs=2)


@pytest.mark.parametrize("way", ["leaving", "stalling"])
def test_an_upload_that_breaks_off_is_dropped(page, demo, call, monkeypatch, way):
    arriving, chunks = [], uploads.chunks

    async def watched(*arguments):
        arriving.append(True)
        try:
            async for chunk in chunks(*arguments):
                yield chunk
        finally:
            arriving.clear()

    monkeypatch.setattr(uploads, "chunks", watched)
    if way == "stalling":
        monkeypatch.setattr(uploads, "STALL_SECONDS", 1)
    throttle(page, up=100_000 if way == "leaving" else 2_000)
    page.set_input_files("[type=file]", call)
    until(lambda: arriving)
    if way == "leaving":
        says(page, ".vt-progress", "Uploading")
        page.goto("about:blank")
    until(lambda: not arriving)
    assert not demo.kept()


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
    for name, content in (
        ("empty.wav", b""),
        ("notes.txt", b"words"),
        ("notes.pdf", b"words"),
        ("huge.wav", bytes(21 * 2**20)),
    ):
        (tmp_path / name).write_bytes(content)
    refusals = {
        write(tmp_path / "long.flac", silence(61)): "長さが上限の1分を",
        write(tmp_path / "wide.wav", np.zeros((9, RATE))): "チャンネル数が上限の8を",
        write(tmp_path / "slow.wav", silence(1), 2000): "4〜768 kHz",
        encode(tmp_path / "picture.mp4", "aac", video=True): "音声トラックがありません",
        tmp_path / "huge.wav": "上限の 20 MB を",
        tmp_path / "empty.wav": "空です",
        tmp_path / "notes.txt": "音声ファイルではありません",
        tmp_path / "notes.pdf": "音声ファイルではないか",
    }
    with visit(browser, demo.address, locale="ja-JP") as page:
        for file, words in refusals.items():
            page.set_input_files("[type=file]", file)
            says(page, ALERT, words)
            expect(page.locator(".vt-download:visible")).to_be_disabled()
        page.set_input_files("[type=file]", write(tmp_path / "quiet.wav", silence(1)))
        says(page, "h2", "発話が見つかりませんでした")
        expect(page.locator(ALERT)).to_have_count(0)
    assert analysed(demo, bytes(20 * 2**20 + 1)).json()["notice"] == "too_large"
    assert not demo.kept()


def test_a_file_that_was_cut_short_says_so(page, talk, tmp_path):
    (tmp_path / "cut.wav").write_bytes(talk.read_bytes()[:300_000])
    upload(page, tmp_path / "cut.wav")
    says(page, ".vt-repaired", "could not be read as it stands")
    says(page, ".vt-repaired li", "ends at 3.4 s")
    page.click("[data-language=ja]")
    says(page, ".vt-repaired li", "3.4秒で終わって")
    assert not re.search("[A-Za-z]", page.inner_text(".vt-repaired"))


def test_each_row_agrees_with_the_rule_shown(page, talk, monkeypatch):
    monkeypatch.setattr(DETECTOR._backend, "read", lambda clip, scores=cycle([0.4996, 0.8, 0.7]): Reading(next(scores)))  # noqa: B008
    upload(page, talk)
    says(page, ".vt-rule", "0.500 or above. Within 4 s")
    expect(page.locator(".vt-probability")).to_have_text(["0.4996", "0.800", "0.700"])
    says(page, ".vt-answer", ["Keep listening", "Validate", "Too soon"])
    assert not page.locator(".vt-emotion").count()


def test_a_mistyped_threshold_leaves_the_last_one_and_the_arrows_take_small_steps(page, talk):
    upload(page, talk)
    page.fill(NUMBER, "0.95")
    says(page, ".vt-rule", "0.950")
    page.keyboard.press("Enter")
    for typed in ("0,3", "0,1", "1.5", "-1", ""):
        page.fill(NUMBER, "")
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
        says(page, ALERT, "the last one still holds")
        for control in (NUMBER, RANGE):
            expect(page.locator(control)).to_have_value("0.95")
        says(page, ".vt-rule", "0.950")
    for key, figure in (("ArrowUp", "0.960"), ("ArrowDown", "0.950"), ("ArrowDown", "0.940")):
        page.press(NUMBER, key)
        says(page, ".vt-rule", figure)


def test_live_decisions_follow_the_threshold_and_can_be_downloaded(page, demo):
    listen(page)
    says(page, ".vt-answer", ["Validate", "Keep listening"])
    assert not demo.kept()
    stop_listening(page)
    page.fill(RANGE, "1")
    says(page, "h2", "Validate after 0 of 2")
    name, text = download(page, "JSON Lines")
    assert name == "microphone.jsonl"
    assert [(row["probability"], row["validate"]) for row in map(json.loads, text.splitlines())] == [
        (0.1, False),
        (0.9, False),
    ]
    expect(page.locator(ALERT)).to_have_count(0)


def test_live_rows_stay_after_stop_and_start(page):
    listen(page)
    expect(page.locator(ROWS)).to_have_count(2)
    stop_listening(page)
    first = download(page, "JSON Lines")[1]
    page.click("#listen")  # the fake microphone says its two lines again
    expect(page.locator(ROWS)).to_have_count(4)
    both = download(page, "JSON Lines")[1]
    assert both.startswith(first)
    times = [row[edge] for row in map(json.loads, both.splitlines()) for edge in ("start", "end")]
    assert times == sorted(times)


def test_live_goes_on_through_a_dropped_connection_and_a_lost_answer(page):
    lost = []

    def lose_the_first_decision(route):
        response = route.fetch()
        if response.json()["decisions"] and not lost:
            lost.append(route.request.url)
            route.abort()
        else:
            route.fulfill(response=response)

    with page.expect_response("**/hear?*"):
        listen(page)
    page.context.set_offline(True)
    says(page, ".vt-reconnecting:visible", "Reconnecting")
    page.wait_for_timeout(400)
    page.route("**/hear?*", lose_the_first_decision)
    page.context.set_offline(False)
    says(page, ".vt-answer", ["Validate", "Keep listening"])
    assert lost
    expect(page.locator("#listen")).to_have_attribute("aria-pressed", "true")
    stop_listening(page)
    expect(page.locator(ROWS)).to_have_count(2)
    expect(page.locator(f"{ALERT}, .vt-reconnecting:visible")).to_have_count(0)


def test_live_on_a_small_phone_keeps_the_newest_decision_and_stop_in_view(browser, demo):
    with visit(browser, demo.address, **PHONE | {"viewport": {"width": 375, "height": 600}}) as page:
        listen(page)
        for count in (1, 2):
            expect(page.locator(ROWS).nth(count - 1)).to_be_attached()
            expect(page.locator(ROWS).first).to_be_in_viewport(ratio=1)
            expect(page.locator("#listen")).to_be_in_viewport(ratio=1)


def test_choosing_a_file_ends_a_recording_and_drops_it(page, talk):
    sent = []
    page.on("request", lambda request: request.url.endswith("/analyse") and sent.append(request))
    page.evaluate(WATCH_MICROPHONE)
    page.click("#record")
    page.wait_for_function("window.microphone?.active")
    upload(page, talk)
    assert not page.evaluate("microphone.active")
    expect(page.locator("#record")).to_be_enabled()
    expect(page.locator("#record")).to_have_attribute("aria-pressed", "false")
    says(page, ".vt-name", "talk.wav")
    assert len(sent) == 1


def test_a_refused_file_leaves_the_result(page, talk, tmp_path):
    decisions = upload(page, talk)
    for name, content in (("empty.wav", b""), ("huge.wav", bytes(21 * 2**20))):
        (tmp_path / name).write_bytes(content)
        page.set_input_files("[type=file]", tmp_path / name)
        says(page, ALERT, name)
        says(page, ".vt-name", "talk.wav")
        expect(page.locator(ROWS)).to_have_count(3)
    assert download(page) == ("talk.csv", render("talk.wav", decisions, "csv"))
    page.evaluate("clip.loop = true")
    page.click(".vt-row >> nth=1")
    expect(page.locator(".vt-row.vt-playing")).to_have_count(1)


def test_channels_that_bleed_too_much_to_part_are_said_to_be_mixed(page, tmp_path):
    bleed = 10 ** (-7 / 20)
    turns = [np.outer(gains, spoken(calm(index))) for index, gains in enumerate([(1, bleed), (bleed, 1)] * 2)]
    upload(page, write(tmp_path / "room.wav", np.concatenate(turns, axis=1)))
    says(page, ".vt-remark", "The 2 channels were mixed into one")
    says(page, ".vt-speaker", ["Mixed"])


def test_an_m4a_at_the_limit_is_accepted_and_a_long_large_wav_is_called_long(page, tmp_path):
    minute = np.pad(spoken(calm(0)), (0, 60 * RATE))[: 60 * RATE]
    at_the_limit = encode(tmp_path / "minute.m4a", "aac", minute)
    assert load_audio(at_the_limit).shape[1] > len(minute)  # the encoder's padding
    upload(page, at_the_limit)
    for seconds, words in ((120, "is longer than 1 min"), (59, "is larger than 20 MB")):
        soundfile.write(tmp_path / "large.wav", np.zeros((96_000 * seconds, 2), np.int16), 96_000)
        page.set_input_files("[type=file]", tmp_path / "large.wav")
        says(page, ALERT, words)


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
        answers = list(pool.map(lambda file: analysed(demo, file.read_bytes()).text.splitlines(), files))
    for file, (result, sound) in zip(files, answers, strict=True):
        (decision,) = DETECTOR.detect(file)
        assert [found["end"] for found in json.loads(result)["decisions"]] == [decision.end]
        samples = soundfile.read(file)[0][round(decision.start * RATE) : round(decision.end * RATE)]
        np.testing.assert_allclose(soundfile.read(io.BytesIO(base64.b64decode(sound)))[0], samples, atol=1e-3)
