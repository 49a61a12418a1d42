"""One short dialogue, as each tool saves it."""

import json
from xml.etree.ElementTree import tostring

from pympi.Elan import Eaf, to_adocument

TALK = [
    ("Aiko", 0.5, 2.0, "my dog died"),
    ("Ben", 2.6, 4.6, "that must be hard"),
    ("Aiko", 5.2, 7.2, "he was 12 then"),
    ("Ben", 8.0, 9.0, "I see"),
]
NAMES = ("Aiko", "Ben")


def words(start, end, text):
    step = (end - start) / len(text.split())
    return [(round(start + n * step, 3), round(start + (n + 1) * step, 3), w) for n, w in enumerate(text.split())]


def segments(talk=TALK, named=True, timed_words=True):
    """As WhisperX saves them: a numeral has no times. Whisper's own have no speakers."""
    return [
        {"start": start, "end": end, "text": f" {text}", **who}
        | ({"words": [_word(*word, who) for word in words(start, end, text)]} if timed_words else {})
        for name, start, end, text in talk
        for who in [{"speaker": name} if named else {}]
    ]


def _word(start, end, word, who):
    return {"word": word} if word.isdigit() else {"word": word, "start": start, "end": end, **who}


def whisper(*arguments, **options):
    return json.dumps({"segments": segments(*arguments, **options), "language": "en"})


def srt(cue="[{0}]: {1}", talk=TALK):
    times = "00:00:{:06.3f} --> 00:00:{:06.3f}".format
    return "".join(
        f"{n}\n{times(start, end).replace('.', ',')}\n{cue.format(name, text)}\n\n"
        for n, (name, start, end, text) in enumerate(talk, 1)
    )


def vtt(cue="<v {0}>{1}</v>", talk=TALK):
    return "WEBVTT\n\nNOTE made in May\n\n" + "".join(
        f"a1f0/{n}-0\n00:{start:06.3f} --> 00:{end:06.3f} align:start\n{cue.format(name, text)}\n\n"
        for n, (name, start, end, text) in enumerate(talk)
    )


def rttm(recording="talk", talk=TALK):
    return "".join(f"SPEAKER {recording} 1 {a:.3f} {b - a:.3f} <NA> <NA> {name} <NA> <NA>\n" for name, a, b, _ in talk)


def table(separator=",", scale=1):
    rows = [("start", "end", "speaker", "text"), *((a * scale, b * scale, name, text) for name, a, b, text in TALK)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def tier(speaker, by_word=False, pause=""):
    rows, at = [], 0
    for name, start, end, text in TALK:
        if name == speaker:
            rows += [(at, start, pause), *(words(start, end, text) if by_word else [(start, end, text)])]
            at = end
    return [*rows, (at, 10, pause)]


def textgrid(tiers):
    """Praat's long text format."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", "xmax = 10", "tiers? <exists>"]
    lines += [f"size = {len(tiers)}", "item []:"]
    for number, (name, rows) in enumerate(tiers.items(), 1):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0", "xmax = 10"]
        lines.append(f"intervals: size = {len(rows)}")
        for row, (start, end, text) in enumerate(rows, 1):
            lines += [f"intervals [{row}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{text}"']
    return " \n".join(lines) + "\n"


def eaf(media=(("talk.wav", "audio/x-wav", 0),), children=()):
    """With `children`, each parent tier holds ids, and the child called tx the words."""
    document = Eaf()
    document.adocument["DATE"] = "2026-01-01T00:00:00+00:00"
    document.add_linguistic_type("child", "Symbolic_Association", timealignable=False)
    for file, kind, origin in media:
        document.add_linked_file(f"file:///corpus/{file}", mimetype=kind, time_origin=origin or None)
    for name in NAMES:
        document.add_tier(f"ref@{name}", part=name)
        for child in children:
            document.add_tier(f"{child}@{name}", "child", parent=f"ref@{name}")
    for number, (name, start, end, text) in enumerate(TALK):
        said = f"talk.{number:03}" if children else text
        document.add_annotation(f"ref@{name}", round(1000 * start), round(1000 * end), said)
        for child in children:
            document.add_ref_annotation(
                f"{child}@{name}", f"ref@{name}", 1000 * start + 1, text if child == "tx" else "?"
            )
    return tostring(to_adocument(document, True), encoding="unicode")
