"""Yes-or-no questions to an OpenAI-compatible endpoint, for the judge of drafts and for the paper's LLM baselines."""

import hashlib
import json
import os
import re
import textwrap
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from valtiming.errors import ValTimingError
from valtiming.extras import needing
from valtiming.files import write_json

TIMEOUT_SECONDS = 120
THINKING_TOKENS = 4096  # a reasoning model spends its allowance before it writes a word

# "No idea" is not an answer, nor is "yes or no": the word has to stand alone at the start.
_ANSWER = re.compile(r"\W*(?:answer\W+)?(?:(yes|はい)|no|いいえ)[ \t]*(?:$|[^\w\s/]|\n)", re.I)
_THOUGHTS = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.S)
_HINTS = {
    401: "Check the key",
    403: "Check the key",
    404: "Check the URL and the model's name. If the model was retired, name another",
}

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


class Chat:
    """Asks one endpoint, and keeps each reply in the folder `cache`, so that no question is paid for twice."""

    def __init__(self, endpoint: Endpoint, cache: Path, reply_tokens: int) -> None:
        self.endpoint, self._cache, self._reply_tokens = endpoint, cache, reply_tokens
        self._client = _client(endpoint)
        # Ollama and others ignore max_completion_tokens. OpenAI's newer models refuse max_tokens, and all refuse both.
        self._limit = "max_tokens"
        self._settings = {"temperature": 0, self._limit: reply_tokens}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def ask(self, messages: Messages) -> str:
        """An empty reply is not kept, so the next run asks again."""
        asked = {"model": self.endpoint.model, "messages": messages, "temperature": 0, "max_tokens": self._reply_tokens}
        path = self._cache / f"{hashlib.sha256(json.dumps([self.endpoint.url, asked]).encode()).hexdigest()}.json"
        reply = _spoken(json.loads(path.read_bytes())["reply"]) if path.exists() else ""
        if not reply and (reply := self._reply(messages)):
            write_json(path, {"question": messages[-1]["content"], "reply": reply})
        return reply

    def _reply(self, messages: Messages) -> str:
        import openai

        try:
            completion = self._client.chat.completions.create(
                model=self.endpoint.model, messages=messages, **self._settings
            )
            reply, ending = _spoken(completion.choices[0].message.content or ""), completion.choices[0].finish_reason
        except openai.APIStatusError as error:
            if error.param == "temperature" and self._settings.pop("temperature", None) is not None:
                return self._reply(messages)  # reasoning models take none
            if self._limit == "max_tokens" and "max_completion_tokens" in str(error.body):
                self._limit = "max_completion_tokens"
                self._settings[self._limit] = self._settings.pop("max_tokens")
                return self._reply(messages)
            cause = self._refusal(error)
        except openai.APIConnectionError:
            cause = "cannot be reached, or did not answer in time"
        except (openai.OpenAIError, AttributeError, TypeError, IndexError, ValueError):
            cause = "did not answer with a chat completion"
        else:
            if not reply and ending == "length" and self._settings[self._limit] < THINKING_TOKENS:
                self._settings[self._limit] = THINKING_TOKENS
                return self._reply(messages)
            return reply
        raise ValTimingError(f"{self.endpoint.url} {cause}")  # outside the handlers, whose exception may hold the key

    def _refusal(self, error: Any) -> str:
        """The server's own words, less any that quote the key: servers echo it whole, or its two ends."""
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        key = self._client.api_key
        ends = (key[:8], key[-4:]) if self.endpoint.key_variable else ()
        words = "".join(letter if letter.isprintable() else " " for letter in str(said or "")).split()
        text = textwrap.shorten(" ".join("[key]" if any(end in word for end in ends) else word for word in words), 400)
        status = f"answered HTTP {error.status_code} for {self.endpoint.model}"
        return ". ".join(filter(None, [status + f': "{text}"' * bool(text), _HINTS.get(error.status_code)]))


def parse_reply(reply: str) -> bool | None:
    answer = _ANSWER.match(unicodedata.normalize("NFKC", reply))
    return bool(answer[1]) if answer else None


def _spoken(reply: str) -> str:
    return _THOUGHTS.sub("", reply).strip()


def _client(endpoint: Endpoint) -> Any:
    with needing("llm", "asking an endpoint"):
        import openai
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
