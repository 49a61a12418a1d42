"""The one rule for what a model reads of a transcript. Hub remote code that needs only `tokenizers`."""

from collections.abc import Callable

from tokenizers import Regex, normalizers

MAX_TOKENS = 128
_MAX_CHARACTERS = 32 * MAX_TOKENS  # what lies before these would be cut anyway, and need not be tokenised
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"

# Speech recognisers differ in letter case, punctuation and spacing, so none of those reaches the model.
NORMALIZER = normalizers.Sequence(
    [
        normalizers.NFKC(),
        normalizers.Lowercase(),
        normalizers.Replace(Regex("['’ʼ\\p{Cf}\ufe00-\ufe0f]"), ""),
        normalizers.Replace(Regex(r"[^\p{L}\p{M}\p{N}]+"), " "),
        normalizers.Replace(Regex(rf"(?<={_UNSPACED}) | (?={_UNSPACED})"), ""),
        normalizers.Strip(),
    ]
)


def token_ids(text: str | None, encode: Callable[[str], list[int]], unknown_id: int | None) -> list[int]:
    """The tokens of the text's end. Missing words have none: no text, or one mostly in letters the vocabulary lacks.

    `encode` is the tokenizer's own, which adds its special tokens and keeps the last `MAX_TOKENS`.
    """
    text = NORMALIZER.normalize_str((text or "").rstrip()[-_MAX_CHARACTERS:].encode(errors="replace").decode())
    ids = encode(text) if text else []
    if unknown_id in ids:
        unknown = {letter for letter in set(text) if unknown_id in encode(letter)}
        if 2 * sum(letter in unknown for letter in text) >= len(text.replace(" ", "")):
            return []
    return ids
