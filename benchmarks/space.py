"""How much longer the demo's page takes than `detect`, and whether eight visitors at once each get their own result.

python benchmarks/space.py [--model M]
python benchmarks/space.py --screenshot docs/images/demo.png
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from playwright.sync_api import Browser, Page, sync_playwright

import valtiming
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.inference.store import EXAMPLE

ROUNDS, VISITORS = 5, 8

# Timed inside the page, from the file being chosen to the frame after its decisions are drawn.
STOPWATCH = """() => {
  addEventListener("change", () => (window.chosen = performance.now()), { capture: true, once: true });
  new MutationObserver((_, observer) => {
    if (!document.querySelector("#recording .vt-row")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => (window.took = (performance.now() - window.chosen) / 1000)));
  }).observe(document.body, { childList: true, subtree: true });
}"""
PROBABILITIES = '(bars) => bars.map((bar) => bar.style.getPropertyValue("--probability"))'


def minute(folder: Path, number: int) -> Path:
    """A minute of two-channel dialogue; each number starts it at another point."""
    samples = np.roll(np.tile(load_audio(EXAMPLE), 3), 3 * number * SAMPLE_RATE, axis=1)[:, : 60 * SAMPLE_RATE]
    path = folder / str(number) / "talk.wav"
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples.T, SAMPLE_RATE)
    return path


def open_page(browser: Browser, address: str, **options: object) -> Page:
    page = browser.new_page(**options)
    page.set_default_timeout(300_000)
    page.goto(address)
    page.wait_for_selector("input[type=file]", state="attached")
    page.wait_for_timeout(1000)
    page.evaluate(STOPWATCH)
    return page


def seconds(page: Page) -> float:
    return page.wait_for_function("window.took", polling=200).json_value()


def measure(browser: Browser, address: str, detector: valtiming.Detector, files: list[Path]) -> bool:
    expected = [[round(decision.probability, 3) for decision in detector.detect(file)] for file in files]
    alone, paged = [], []
    for file in files[:ROUNDS]:
        started = time.perf_counter()
        detector.detect(file)
        alone.append(time.perf_counter() - started)
        with open_page(browser, address) as page:
            page.set_input_files("input[type=file]", file)
            paged.append(seconds(page))
    extra = np.subtract(paged, alone)
    print(f"one minute, median of {ROUNDS}: detect {median(alone):.2f} s, the page {median(paged):.2f} s")
    print(f"the page takes longer by {median(extra):.2f} s (the first visitor {extra[0]:.2f}, worst {max(extra):.2f})")

    pages = [open_page(browser, address) for _ in files]
    for page, file in zip(pages, files, strict=True):
        page.set_input_files("input[type=file]", file)
    slowest = max(map(seconds, pages))
    figures = (page.locator("#recording .vt-bar").evaluate_all(PROBABILITIES) for page in pages)
    shown = [[round(float(figure), 3) for figure in own] for own in figures]
    own = sum(seen == right and expected.count(right) == 1 for seen, right in zip(shown, expected, strict=True))
    print(f"{VISITORS} visitors at once: {own} saw their own result; the slowest waited {slowest:.1f} s")
    return own == VISITORS


def screenshot(browser: Browser, address: str, path: Path) -> None:
    page = open_page(browser, address, viewport={"width": 1180, "height": 900}, device_scale_factor=1.5)
    page.click("#example")
    page.wait_for_selector("#recording .vt-row")
    page.mouse.move(0, 0)
    page.wait_for_timeout(500)
    page.screenshot(path=path, full_page=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="default: the starter")
    parser.add_argument("--screenshot", type=Path, help="save a picture of the example's page, and time nothing")
    args = parser.parse_args()
    command = [sys.executable, "-m", "valtiming", "demo", *(["--model", args.model] if args.model else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                if args.screenshot:
                    screenshot(browser, address, args.screenshot)
                    return 0
                print(f"{os.cpu_count()} cores, shared with the browser; load average {os.getloadavg()[0]:.1f}")
                files = [minute(Path(folder), number) for number in range(VISITORS)]
                return int(not measure(browser, address, valtiming.load(args.model), files))
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main())
