import re

import pytest
from playwright.sync_api import expect

from browsing import chromium, visit
from labelling import DRAFT, annotating, answer, column, listen, serving, write_draft
from mini_corpora import write_audio, write_csv
from valtiming.annotate.sheet import Sheet
from valtiming.annotate.sources import prepare
from valtiming.annotate.views import Views

ROWS = 18
PHONE = {"width": 360, "height": 740}
# Keeps the length of each sound that the page starts.
EAVESDROP = """() => {
  const start = AudioBufferSourceNode.prototype.start;
  window.played = [];
  AudioBufferSourceNode.prototype.start = function (...when) {
    played.push(Math.round(10 * this.buffer.duration));
    start.apply(this, when);
  };
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def sheet(tmp_path):
    """Row n is a clip of n tenths of a second."""
    rows = [(write_audio(tmp_path / f"{n}.wav", n / 10).name, "word " * n * n) for n in range(1, ROWS + 1)]
    prepare([write_csv(tmp_path / "clips.csv", "file_name,text", rows)], tmp_path / "labels.csv")
    return Sheet(tmp_path / "labels.csv", "Aiko")


@pytest.fixture
def address(sheet):
    with serving(Views(sheet)) as server:
        yield server.address


def fill(sheet, letters):
    for index, letter in enumerate(letters):
        if letter != ".":
            sheet.answer(index, {"v": "validate", "n": "non-validate", "s": "skip"}[letter], 0)


def saved(sheet):
    return "".join(label[:1] or "." for label in column(sheet.path, "label")).rstrip(".")


def at(page, row):
    expect(page.locator("#row")).to_have_value(str(row))


def cannot_answer(page):
    page.keyboard.press("v")
    page.wait_for_timeout(900)
    for key in "vns":
        page.keyboard.press(key)
    expect(page.locator("[data-answer]:enabled")).to_have_count(0)


def test_answers_survive_a_kill_and_drafts_stay_hidden(browser, tmp_path):
    draft, labels = write_draft(tmp_path), tmp_path / "labels.csv"
    with annotating(draft, "--annotator", "Aiko") as address, visit(browser, address) as page:
        expect(page.locator("#text")).to_have_text("<b>Monday</b>")
        for row, key in enumerate("nvs", 1):
            at(page, row)
            expect(page.locator("#draft")).to_be_hidden()
            assert not any(reply in page.content() for reply in ("And then?", "Anyone would be."))
            if key == "v":
                page.keyboard.press("d")
                expect(page.locator("#reply")).to_have_text("That is hard.")
            answer(page, row, key)
    assert column(labels, "label") == ["non-validate", "validate", "skip", ""]
    assert column(labels, "labelled_by") == ["Aiko", "Aiko", "Aiko", ""]
    assert column(labels, "saw_draft") == ["no", "yes", "no", ""]
    with annotating(draft, "--annotator", "Aiko") as address, visit(browser, address) as page:
        expect(page.locator("#done")).to_have_text("3 / 4")
        expect(page.locator("#text")).to_have_text("Thursday")
        page.keyboard.press("z")
        at(page, 3)
    assert draft.read_text(encoding="utf-8") == DRAFT


def test_correcting_an_answer_15_rows_back_changes_only_that_row(browser, sheet, address):
    fill(sheet, "nv" * 8)
    with visit(browser, address) as page:
        at(page, 17)
        for _ in range(15):
            page.keyboard.press("z")
        at(page, 2)
        expect(page.locator("[aria-pressed=true]")).to_have_text(re.compile("Validate"))
        answer(page, 2, "n")
        at(page, 17)
    assert saved(sheet) == "nn" + "nv" * 7


def test_any_row_is_reached_by_its_number_the_arrows_or_the_strip(browser, sheet, address):
    with visit(browser, address) as page:
        at(page, 1)
        page.locator("#row").click()
        page.keyboard.type("0\n")  # digits typed here are no answers
        at(page, 10)
        expect(page.locator("#file")).to_have_text("10.wav")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("ArrowRight")
        at(page, 12)
        page.get_by_role("button", name="18", exact=True).click()
        answer(page, 18, "v")
        at(page, 1)
    assert saved(sheet) == "." * 17 + "v"


def test_the_row_box_gives_the_keyboard_back(browser, sheet, address):
    with visit(browser, address) as page:
        listen(page, 1)
        for keys in (["Enter"], ["7", "Escape"], ["v"]):
            page.locator("#row").click()
            for key in keys:
                page.keyboard.press(key)
            expect(page.locator("#row")).not_to_be_focused()
        at(page, 2)
    assert saved(sheet) == "v"


def test_a_stalled_server_is_shown_until_it_answers(browser, sheet, address):
    with visit(browser, address) as page:
        held = []
        page.route("**/answer/**", lambda route: held.append(route))
        listen(page, 1)
        page.keyboard.press("v")
        expect(page.locator("#stall")).to_contain_text("Waiting for the server", use_inner_text=True)
        held[0].continue_()
        at(page, 2)
        expect(page.locator("#stall .said")).to_have_count(0)


@pytest.mark.parametrize("viewport", [PHONE, {"width": 1280, "height": 720}])
def test_labels_stay_in_view_beside_a_long_reply_in_the_pages_language(browser, tmp_path, viewport):
    row = (write_audio(tmp_path / "a.wav").name, "text " * 40, "reply " * 99, "1", "Aiko: validate; Ben: non-validate")
    prepare([write_csv(tmp_path / "a.csv", "file_name,text,reply,label,opinions", [row])], tmp_path / "labels.csv")
    views = Views(Sheet(tmp_path / "labels.csv", "Chie"), show_drafts=True)
    with serving(views) as server, visit(browser, server.address, locale="ja-JP", viewport=viewport) as page:
        expect(page.locator("#draft_label")).to_have_text("バリデーションする")
        expect(page.locator("#opinions")).to_have_text("Aiko: バリデーションする; Ben: しない")
        for name in ("#draft_label", "#opinions"):
            expect(page.locator(name)).to_be_in_viewport(ratio=0.95)
        page.get_by_role("button", name="English").click()
        expect(page.locator("#draft_label")).to_have_text("validate")


def test_skips_are_revisited_in_turn(browser, sheet, address):
    fill(sheet, "vsvs" + "n" * 14)
    with visit(browser, address) as page:
        page.get_by_role("button", name="Next skipped").click()
        answer(page, 2, "n")
        answer(page, 4, "s")
        expect(page.locator("#finished")).to_be_visible()
    assert saved(sheet) == "vnvs" + "n" * 14


def test_a_double_click_answers_one_row(browser, sheet, address):
    with visit(browser, address) as page:
        listen(page, 1)
        page.keyboard.press("ArrowRight")
        listen(page, 2)  # so that only the pause protects it
        page.keyboard.press("ArrowLeft")
        for row in (1, 2):
            listen(page, row)
            page.locator("[data-answer=validate]").dblclick(delay=100)
            at(page, row + 1)
            assert saved(sheet) == "v" * row


def test_a_row_that_has_not_played_cannot_be_answered(browser, sheet, address):
    with visit(browser, "about:blank") as page:
        page.add_init_script("Object.defineProperty(navigator, 'userActivation', {value: {hasBeenActive: false}})")
        page.goto(address)
        expect(page.locator("#hint")).to_have_text("You can answer once you hear the utterance.", use_inner_text=True)
        cannot_answer(page)
    assert saved(sheet) == ""


def test_a_stale_tab_changes_nothing(browser, sheet, address):
    fill(sheet, "n")
    with visit(browser, address) as stale, visit(browser, address) as fresh:
        at(stale, 2)
        answer(fresh, 2, "v")
        answer(fresh, 3, "v")
        answer(stale, 2, "n")
        expect(stale.locator("#alert")).to_contain_text("changed in another tab", use_inner_text=True)
        expect(stale.locator("[aria-pressed=true]")).to_have_attribute("data-answer", "validate")
        stale.keyboard.press("z")
        at(stale, 3)
        fresh.keyboard.press("z")
        answer(fresh, 3, "s")
        answer(stale, 3, "x")
        expect(stale.locator("[aria-pressed=true]")).to_have_attribute("data-answer", "skip")
    assert saved(sheet) == "nvs"


def test_only_the_row_on_the_screen_is_cleared(browser, sheet, address):
    fill(sheet, "v.......nn")
    with visit(browser, address) as page:
        at(page, 2)
        for key in ("x", "Delete", "z", "Backspace"):
            page.keyboard.press(key)
        at(page, 9)
        assert saved(sheet) == "v.......nn"
        answer(page, 9, "x")
        expect(page.locator("#done")).to_have_text(f"2 / {ROWS}")
        at(page, 9)
    assert saved(sheet) == "v........n"


def test_while_audio_loads_no_other_row_is_played_or_answered(browser, sheet, address):
    with visit(browser, address) as page:
        held = []
        page.route("**/audio/1", lambda route: held.append(route))
        answer(page, 1, "n")
        at(page, 2)
        page.evaluate(EAVESDROP)
        page.keyboard.press("Space")
        expect(page.locator("#hint")).to_have_text("Loading the audio…", use_inner_text=True)
        cannot_answer(page)
        assert page.evaluate("played") == []
        page.keyboard.press("ArrowRight")
        listen(page, 3)
        with page.expect_response("**/audio/1"):
            held[0].continue_()
        page.wait_for_timeout(300)
        assert set(page.evaluate("played")) == {3}
    assert saved(sheet) == "n"


def test_audio_that_failed_to_load_can_only_be_skipped(browser, sheet, address):
    clip = sheet.path.with_name("1.wav")
    away = clip.rename(clip.with_name("away"))
    with visit(browser, address) as page:
        expect(page.locator("#alert")).to_contain_text("The audio did not load", use_inner_text=True)
        expect(page.locator("[data-answer]:enabled")).to_have_attribute("data-answer", "skip")
        for key in "vns":
            page.keyboard.press(key)
        at(page, 2)
        assert saved(sheet) == "s"
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#alert")).to_contain_text("The audio did not load", use_inner_text=True)
        away.rename(clip)
        answer(page, 1, "v")
    assert saved(sheet) == "v"


@pytest.mark.parametrize("viewport", [PHONE, {"width": 1280, "height": 720}])
def test_errors_are_in_the_pages_language_and_nothing_moves_the_buttons(browser, sheet, address, viewport):
    with visit(browser, address, locale="ja-JP", viewport=viewport) as page:

        def places():
            return page.eval_on_selector_all(".answers button, .tools button", "all => all.map(b => b.offsetTop)")

        listen(page, 1)
        before = places()
        page.locator("#row").fill(str(ROWS))  # whose text is long
        page.keyboard.press("Enter")
        sheet.path.write_bytes(sheet.path.read_bytes() + b"\n")
        answer(page, ROWS, "v")
        expect(page.locator("#alert")).to_have_text(re.compile("^保存されていません。表が別の"), use_inner_text=True)
        assert places() == before
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        page.get_by_role("button", name="English").click()
        expect(page.locator("#alert")).to_contain_text("changed by another program", use_inner_text=True)
        assert page.locator("[data-say]:not([data-ja], :has([data-ja]))").count() == 0
    assert saved(sheet) == ""


def test_a_second_annotator_sees_merged_inputs_on_a_new_sheet_and_the_next_commands(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draft = write_draft(tmp_path / "talks", "metadata.csv")
    prepare([draft.with_name("dialogue.opus")], draft.with_name("labels.csv"), channel=0)
    with annotating("talks", "--annotator", "Aiko", "--show-drafts") as address, visit(browser, address) as page:
        expect(page.locator("#reply")).to_have_text("And then?")
        expect(page.locator("#speaker")).to_have_text("ann")
        answer(page, 1, "v")
        expect(page.locator("#done")).to_have_text("1 / 4")
    with annotating("talks", "--annotator", "Ben") as address, visit(browser, address) as page:
        expect(page.locator("#table")).to_have_text("labels-ben.csv")
        for row in range(1, 5):
            answer(page, row, "n")
        expect(page.locator("#finished")).to_be_visible()
        assert page.locator("#commands").inner_text().splitlines() == [
            "valtiming data agree talks/labels.csv talks/labels-ben.csv --output talks/differences.csv",
            "valtiming data check talks",
            "valtiming train quick --output runs/mine data.dir=talks",
        ]
    assert column("talks/labels.csv", "label") == ["validate", "", "", ""]
