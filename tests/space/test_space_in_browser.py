import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gradio_client import Client, handle_file
from playwright.sync_api import expect

import valtiming
from browsing import chromium, visit
from speech import DIALOGUE, monologue, utterance, write
from valtiming.inference.decision import decide
from valtiming.inference.output import render
from valtiming.space.server import running
from valtiming.space.settings import Settings


@pytest.fixture(scope="module")
def detector(model_dir):
    return valtiming.load(model_dir, threads=1)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = write(tmp_path_factory.mktemp("microphone") / "voice.wav", monologue(2), 48_000)
    fakes = "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"
    with chromium(*fakes, f"--use-file-for-fake-audio-capture={microphone}%noloop") as browser:
        yield browser


@pytest.fixture(scope="module")
def address(detector, browser):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running(detector, Settings(max_minutes=0.5), port=port) as address:
        yield address
        uploads = Path(os.environ["GRADIO_TEMP_DIR"])
        assert uploads.stat().st_mode & 0o077 == 0
    assert not uploads.exists()


def test_upload_threshold_playing_and_download(browser, address, detector, model_dir, tmp_path, monkeypatch):
    talk = write(tmp_path / "talk.wav", monologue(3), 44_100)
    decisions = detector.detect(talk)
    with visit(browser, address) as page:
        page.set_input_files("input[type=file]", talk)
        expect(page.locator("#result .vt-probability")).to_have_text([f"{d.probability:.3f}" for d in decisions])
        expect(page.locator(".vt-pitch path")).to_have_count(1)
        expect(page.locator(".vt-model")).to_contain_text(detector.label_meaning)
        assert str(model_dir) not in page.content()
        assert not page.locator("mark").count()

        monkeypatch.setattr(detector, "detect", lambda *args, **options: pytest.fail("the model ran again"))
        middle = round(sum(sorted(d.probability for d in decisions)[1:]) / 2, 3)
        for threshold, count in ((0, 3), (1, 0), (middle, 1)):
            page.fill("#threshold input[type=range]", f"{threshold:g}")
            expect(page.locator(".vt-utterance.vt-validate")).to_have_count(count)

        expect(page.locator("#source audio")).to_have_attribute("src", re.compile("^blob:"))
        for upload in Path(os.environ["GRADIO_TEMP_DIR"]).rglob("talk.wav"):
            upload.unlink()  # as the sweep will
        page.locator(".vt-utterance").nth(1).click()
        expect(page.locator(".vt-playing")).to_have_count(2)
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.suggested_filename == "talk.csv"
        assert download.value.path().read_text() == render("talk.wav", decide(decisions, middle), "csv")


def test_bad_files_get_a_message_and_the_page_goes_on(browser, address, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF and nothing more")
    (tmp_path / "huge.wav").write_bytes(bytes(11 * 2**20))
    with visit(browser, address) as page:
        page.set_input_files("input[type=file]", tmp_path / "huge.wav")
        expect(page.get_by_text("maximum allowed size").first).to_be_visible()
        page.set_input_files("input[type=file]", tmp_path / "broken.wav")
        expect(page.locator("#result [role=alert]")).to_contain_text("broken.wav could not be read: not audio")
        expect(page.locator("#download")).to_be_disabled()
        page.click("#example")
        expect(page.locator("#result mark")).to_have_text("Synthetic speech", use_inner_text=True)
        expect(page.locator(".vt-speaker")).to_have_text(["Channel 0", "Channel 1"], use_inner_text=True)
        expect(page.locator(".vt-name")).to_have_text(DIALOGUE.name)


def test_eight_visitors_at_once_each_get_their_own_result(address, detector, tmp_path):
    files = [write(tmp_path / str(index) / "talk.wav", utterance(index)) for index in range(8)]

    def upload(file):
        client = Client(address, verbose=False, analytics_enabled=False)
        html = client.predict(handle_file(file), 0.5, api_name="/detect")
        client.close()
        return re.findall(r'"vt-probability">([\d.]+)<', html)

    with ThreadPoolExecutor(8) as pool:
        shown = list(pool.map(upload, files))
    assert shown == [[f"{decision.probability:.3f}" for decision in detector.detect(file)] for file in files]
    assert len(set(map(tuple, shown))) > 4


def test_a_microphone_in_japanese_on_a_phone(browser, address):
    with visit(browser, address, viewport={"width": 390, "height": 800}) as page:
        page.click("[data-language=ja]")
        page.get_by_role("tab", name="リアルタイム").click()
        expect(page.locator("#vt-listen")).to_have_text("マイクを開始", use_inner_text=True)
        before = set(Path(os.environ["GRADIO_TEMP_DIR"]).rglob("*"))
        page.click("#vt-listen")
        expect(page.locator("#heard .vt-row")).to_have_count(2)
        page.click("#vt-listen")
        expect(page.locator("#vt-listen")).to_be_enabled()
        for threshold, count in (("1", 0), ("0", 2)):
            page.fill("#live-threshold input[type=range]", threshold)
            expect(page.locator("#heard .vt-validate")).to_have_count(count)
        assert not page.locator("[role=alert]:visible").count()
        assert set(Path(os.environ["GRADIO_TEMP_DIR"]).rglob("*")) <= before
        assert page.evaluate("document.documentElement.scrollWidth") == 390
