"""The phrase list: does a reply validate?"""

import re
from importlib.resources import files
from itertools import groupby

from valtiming.errors import ValTimingError
from valtiming.formats.tables import FilePath, read_text
from valtiming.formats.values import fold

NEVER = "never"
LANGUAGES = {"ja": "Japanese", "en": "English"}  # of the packaged list

_PART = re.compile(r"\{([^\W\d]\w*)\}")
_NOT_IN_A_WORD = r"(?<![a-z](?=[a-z]))"
_ALPHANUMERIC = re.compile(r"[a-zA-Z0-9]")
_REPEAT = re.compile(r"\{[\d,]+\}")
_SENTENCE = re.compile(r"[^.;:!?。…\n]+\??")
_COMMA = re.compile(r" ?[,、][,、 ]*")
_MARKUP = re.compile(
    r"<[^<>]*>|[\"“”「」]|(?<=[ぁ-ゖ])[ーぁぇ]+(?!\w)|っ(?![\w ])|[〜~]"
)  # tags, quotes and drawn-out endings
_SPACE_IN_JAPANESE = re.compile(r"(?<=[ぁ-ヿ一-鿿]) (?=[ぁ-ヿ一-鿿?])")


def default_phrases() -> str:
    return files("valtiming.data_builders.drafting").joinpath("phrases.txt").read_text(encoding="utf-8")


class PhraseList:
    """The packaged list, or a user's file in the same form. The packaged file explains it."""

    def __init__(self, path: FilePath | None = None, encoding: str = "utf-8") -> None:
        self._rules: list[tuple[str, re.Pattern[str]]] = []
        self._vetoes: list[re.Pattern[str]] = []
        heading = "phrase"
        parts: dict[str, str] = {}
        other_script = set()
        for number, line in enumerate((read_text(path, encoding) if path else default_phrases()).splitlines(), 1):
            line = line.strip().replace("’", "'")
            if not line or line.startswith("#"):
                continue
            if found := re.fullmatch(r"\[([^][]+)\]", line):
                heading = fold(found[1])
                continue
            definition = re.fullmatch(_PART.pattern + r"\s*=\s*(.+)", line)
            try:
                source = _PART.sub(lambda part: f"(?:{parts[part[1]]})", definition[2] if definition else line)
                # A phrase copied from a transcript may bring its full stop, which no clause holds.
                pattern = re.compile(f"{_NOT_IN_A_WORD}(?:{source.rstrip('。!！')}){_NOT_IN_A_WORD}", re.I)
            except KeyError as error:
                raise ValTimingError(f"{path}:{number}: {{{error.args[0]}}} is not defined above") from error
            except re.error as error:
                raise ValTimingError(f"{path}:{number}: not a regular expression ({error.msg})") from error
            if definition:
                parts[definition[1]] = source
            elif pattern.fullmatch(""):
                raise ValTimingError(f"{path}:{number}: this line would match every reply")
            elif heading == NEVER:
                self._vetoes.append(pattern)
            else:
                self._rules.append((heading, pattern))
                if not source.isascii() and not _ALPHANUMERIC.search(_REPEAT.sub("", source)):
                    other_script.add(pattern)
        if not self._rules:
            raise ValTimingError(f"{path}: the list holds no validating phrase")
        # A line written wholly in another script cannot match ASCII text, and trying it would double the time.
        self._ascii_rules = [(heading, rule) for heading, rule in self._rules if rule not in other_script]

    def match(self, reply: str) -> str | None:
        """The first rule that `reply` meets, as "heading: the words matched"."""
        text = "\n".join(_MARKUP.sub(" ", fold(line)) for line in reply.replace("’", "'").splitlines())
        for sentence in _SENTENCE.findall(text):
            clauses = _COMMA.split(_SPACE_IN_JAPANESE.sub("", " ".join(sentence.split())))
            for allowed, run in groupby(filter(None, clauses), self._allowed):
                if allowed and (rule := self._match_run(list(run))):
                    return rule
        return None

    def _allowed(self, clause: str) -> bool:
        return not any(veto.search(clause) for veto in self._vetoes)

    def _match_run(self, clauses: list[str]) -> str | None:
        """Each clause alone, and then all of them, for a phrase that has a comma in it."""
        for text in dict.fromkeys([*clauses, ", ".join(clauses)]):
            for heading, rule in self._ascii_rules if text.isascii() else self._rules:
                if found := rule.search(text):
                    return f"{heading}: {found[0]}"
        return None
