"""Zero-shot and few-shot answers from any OpenAI-compatible endpoint."""

import random
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from valtiming.data_builders.drafting.endpoint import Chat, Endpoint, Messages, parse_reply
from valtiming.data_builders.schema import Row

INSTRUCTION = (
    "You are listening to a friend. Emotional validation is a reply that recognises the speaker's feelings and "
    "tells them that those feelings make sense. Decide whether a listener should answer with emotional validation "
    "right after the utterance. Answer with one word: yes or no."
)
QUESTION = "Utterance: {text}\nShould the listener validate now? Answer yes or no."
MAX_REPLY_TOKENS = 8


def ask_llm(
    endpoint: Endpoint, rows: Sequence[Row], training_rows: Sequence[Row], shots: int, cache: Path, seed: int = 42
) -> list[bool | None]:
    """Each row's answer; None where the reply is neither yes nor no. No prompt is sent twice."""
    examples = pick_shots(training_rows, shots, seed)
    with Chat(endpoint, cache, MAX_REPLY_TOKENS) as chat:
        return [
            parse_reply(chat.ask(prompt(row.text, examples)))
            for row in tqdm(rows, endpoint.model, disable=None, leave=False)
        ]


def pick_shots(training_rows: Sequence[Row], shots: int, seed: int) -> list[Row]:
    """The same examples for every question: the classes in turn, non-validate first, and no text twice."""
    shuffled = random.Random(seed).sample(list(training_rows), len(training_rows))
    by_class = [[row for row in shuffled if row.label == label] for label in (0, 1)]
    examples: dict[str | None, Row] = {}
    for place in range(shots):
        pool = by_class[place % 2] + by_class[1 - place % 2]
        if row := next((row for row in pool if row.text not in examples), None):
            examples[row.text] = row
    return list(examples.values())


def prompt(text: str, examples: Sequence[Row]) -> Messages:
    messages = [{"role": "system", "content": INSTRUCTION}]
    for example in examples:
        messages.append({"role": "user", "content": QUESTION.format(text=example.text)})
        messages.append({"role": "assistant", "content": "yes" if example.label else "no"})
    return [*messages, {"role": "user", "content": QUESTION.format(text=text)}]
