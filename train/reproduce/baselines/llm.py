"""Zero-shot and few-shot answers from any OpenAI-compatible endpoint."""

import hashlib
import json
import os
import random
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.files import write_json

INSTRUCTION = (
    "You are listening to a friend. Emotional validation is a reply that recognises the speaker's feelings and "
    "tells them that those feelings make sense. Decide whether a listener should answer with emotional validation "
    "right after the utterance. Answer with one word: yes or no."
)
QUESTION = "Utterance: {text}\nShould the listener validate now? Answer yes or no."
MAX_REPLY_TOKENS = 8
TIMEOUT_SECONDS = 120

# "No idea" is not an answer, nor is "yes or no": the word has to stand alone at the start.
_ANSWER = re.compile(r"\W*(?:answer\W+)?(?:(yes|はい)|no|いいえ)[ \t]*(?:$|[^\w\s/]|\n)")

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Endpoint:
    """`key_variable` names the environment variable that holds this endpoint's key. Without it, none is sent."""

    url: str
    model: str
    key_variable: str | None = None

    def __post_init__(self) -> None:
        # The URL is not echoed here, since it may hold a secret.
        if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", self.url):
            raise ValTimingError(
                "an endpoint is a URL such as http://127.0.0.1:8000/v1, with no user, password or query in it"
            )
        if self.key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_variable):
            raise ValTimingError("give the name of the variable that holds the key, such as OPENAI_API_KEY, not a key")
        try:
            _ = urlsplit(self.url).port
        except ValueError as error:
            raise ValTimingError(f"{self.url}: not a valid URL ({error})") from error


def ask_llm(
    endpoint: Endpoint, rows: Sequence[Row], training_rows: Sequence[Row], shots: int, cache: Path, seed: int = 42
) -> list[bool | None]:
    """Each row's answer; None where the reply is neither yes nor no. No prompt is sent twice."""
    examples = pick_shots(training_rows, shots, seed)
    with _client(endpoint) as client:
        return [
            parse_reply(_cached_reply(client, endpoint, prompt(row.text, examples), cache))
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


def parse_reply(reply: str) -> bool | None:
    answer = _ANSWER.match(unicodedata.normalize("NFKC", reply).casefold())
    return bool(answer[1]) if answer else None


def _client(endpoint: Endpoint) -> Any:
    try:
        import openai
    except ImportError as error:
        raise ValTimingError("the openai package is missing: pip install openai") from error
    key = os.environ.get(endpoint.key_variable, "").strip() if endpoint.key_variable else "none"
    if not key or not (key.isascii() and key.isprintable()):
        raise ValTimingError(f"no key in the environment variable {endpoint.key_variable}")
    # Left alone, the client would fill in the key, the account and extra headers from OPENAI_* variables,
    # and follow a redirect to a host that the user never named.
    ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    unsent: dict[str, Any] = dict.fromkeys([*ambient, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
    return openai.OpenAI(
        base_url=endpoint.url,
        api_key=key,
        default_headers={**unsent, "Authorization": f"Bearer {key}"},
        timeout=TIMEOUT_SECONDS,
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def _cached_reply(client: Any, endpoint: Endpoint, messages: Messages, cache: Path) -> str:
    request = {"model": endpoint.model, "messages": messages, "temperature": 0, "max_tokens": MAX_REPLY_TOKENS}
    path = cache / f"{hashlib.sha256(json.dumps([endpoint.url, request]).encode()).hexdigest()}.json"
    if not path.exists():
        write_json(path, {"question": messages[-1]["content"], "reply": _reply(client, endpoint, request)})
    return json.loads(path.read_bytes())["reply"]


def _reply(client: Any, endpoint: Endpoint, request: dict[str, Any]) -> str:
    import openai

    # Servers quote a refused key in their error text, so neither that text nor the exception goes any further.
    try:
        return client.chat.completions.create(**request).choices[0].message.content or ""
    except openai.APIStatusError as error:
        hint = {401: "; check the key", 403: "; check the key", 404: "; check the URL and the model's name"}
        cause = f"answered HTTP {error.status_code} for {endpoint.model}{hint.get(error.status_code, '')}"
    except openai.APIConnectionError:
        cause = "cannot be reached, or did not answer in time"
    except (openai.OpenAIError, AttributeError, TypeError, IndexError, ValueError):
        cause = "did not answer with a chat completion"
    raise ValTimingError(f"{endpoint.url} {cause}")
