import traceback

import pytest

from chat_server import chat_server
from valtiming.data_builders.drafting.endpoint import THINKING_TOKENS, Endpoint, parse_reply
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.train.reproduce.llm import ask_llm

TRAINING = [Row("", "", text=f"training {n}", label=n % 2) for n in range(10)]
ROWS = [Row("", "", text=text, label=0) for text in ("つらかった", "it is Tuesday", "hmm")]
SECRET = "sk-made-up-for-this-test"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        *((reply, True) for reply in ("Yes", " yes.", "**YES**", "Answer: yes", "Yes, they should", "はい。")),
        *((reply, False) for reply in ("no", '"No"', "No\nBecause", "いいえ、")),
        *((reply, None) for reply in ("", "yes or no", "yes/no", "No idea", "Nothing", "I think", "Yesterday")),
    ],
)
def test_replies(reply, answer):
    assert parse_reply(reply) is answer


def test_shots_come_from_training_and_replies_are_cached(tmp_path):
    def answer(question):
        return "Yes." if "つら" in question else "no" if "Tuesday" in question else "Perhaps"

    with chat_server(answer) as (url, requests):
        for _ in range(2):
            assert ask_llm(Endpoint(url, "m"), ROWS, TRAINING, 3, tmp_path) == [True, False, None]
        assert len(requests) == 3
        ask_llm(Endpoint(url, "m"), ROWS[:1], TRAINING, 0, tmp_path)
        ask_llm(Endpoint(url, "other"), ROWS[:1], TRAINING, 0, tmp_path)
    assert [len(body["messages"]) for _, body in requests] == [8, 8, 8, 2, 2]
    shots = requests[0][1]["messages"][1:-1]
    assert [message["content"] for message in shots[1::2]] == ["no", "yes", "no"]
    assert [int(message["content"].split()[2]) % 2 for message in shots[::2]] == [0, 1, 0]


def test_nothing_from_the_environment_goes_to_an_endpoint_that_it_was_not_paired_with(tmp_path, monkeypatch):
    with chat_server() as (url, requests), chat_server() as (other_url, strays):
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, SECRET)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {SECRET}\nauthorization: Bearer {SECRET}")
        monkeypatch.setenv("OPENAI_BASE_URL", other_url)
        ask_llm(Endpoint(url, "m"), ROWS[:1], TRAINING, 0, tmp_path)
        ask_llm(Endpoint(url, "m", "OPENAI_API_KEY"), ROWS[1:2], TRAINING, 0, tmp_path)
    assert SECRET not in str(requests[0][0])
    assert requests[1][0]["Authorization"] == f"Bearer {SECRET}"
    assert not strays
    assert not any(SECRET in path.read_text() for path in tmp_path.iterdir())


def test_a_refused_key_is_in_no_message(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", SECRET)
    with chat_server(status=401) as (url, _), pytest.raises(ValTimingError, match="HTTP 401") as caught:
        ask_llm(Endpoint(url, "m", "MY_KEY"), ROWS, TRAINING, 0, tmp_path)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("status", "said", "shown"),
    [
        (404, "The model m has been retired", r'"The model m has been retired". Check .* name another'),
        (401, f"Wrong key: {SECRET[:8]}****{SECRET[-4:]}.\x1b[2J", r'"Wrong key: \[key\] \[2J"'),
    ],
)
def test_the_servers_own_words_are_passed_on(tmp_path, monkeypatch, status, said, shown):
    monkeypatch.setenv("MY_KEY", SECRET)
    with (
        chat_server(status=status, refuse=lambda body: {"message": said}) as (url, _),
        pytest.raises(ValTimingError, match=shown),
    ):
        ask_llm(Endpoint(url, "m", "MY_KEY"), ROWS, TRAINING, 0, tmp_path)


def test_a_reasoning_model_gets_room_to_think_and_no_temperature(tmp_path):
    replies = iter([None, "<think>No. Or is it?</think> Yes", "no", "no"])
    server = chat_server(lambda _: next(replies), 400, refuse=lambda b: "temperature" in b and {"param": "temperature"})
    with server as (url, requests):
        assert ask_llm(Endpoint(url, "m"), ROWS, TRAINING, 0, tmp_path) == [True, False, False]
    assert [body["max_tokens"] for _, body in requests] == [8, 8, *[THINKING_TOKENS] * 3]


def test_the_reply_is_bounded_under_whichever_name_the_server_takes(tmp_path):
    error = {"message": "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."}
    with chat_server(status=400, refuse=lambda body: "max_tokens" in body and error) as (url, requests):
        assert ask_llm(Endpoint(url, "m"), ROWS, TRAINING, 0, tmp_path) == [True] * 3
    limits = [(body.get("max_tokens"), body.get("max_completion_tokens")) for _, body in requests]
    assert limits == [(8, None), *[(None, 8)] * 3]


def test_an_empty_reply_is_asked_for_again_on_the_next_run(tmp_path):
    replies = iter([None, None, "yes", "no"])
    with chat_server(lambda _: next(replies)) as (url, _):
        answers = [ask_llm(Endpoint(url, "m"), ROWS[:1], TRAINING, 0, tmp_path) for _ in range(3)]
        assert answers == [[None], [True], [True]]
        next(tmp_path.iterdir()).write_text('{"question": "", "reply": ""}')
        assert ask_llm(Endpoint(url, "m"), ROWS[:1], TRAINING, 0, tmp_path) == [False]


def test_a_missing_key_sends_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("MY_KEY", raising=False)
    with chat_server() as (url, requests), pytest.raises(ValTimingError, match=r"no key in .* MY_KEY"):
        ask_llm(Endpoint(url, "m", "MY_KEY"), ROWS, TRAINING, 0, tmp_path)
    assert not requests


def test_transcripts_do_not_follow_a_redirect(tmp_path):
    with (
        chat_server() as (elsewhere, strays),
        chat_server(status=307, location=f"{elsewhere}/chat/completions") as (url, _),
        pytest.raises(ValTimingError, match="HTTP 307"),
    ):
        ask_llm(Endpoint(url, "m"), ROWS, TRAINING, 0, tmp_path)
    assert not strays


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("", None),
        (f"http://me:{SECRET}@127.0.0.1/v1", None),
        (f"http://127.0.0.1/v1?key={SECRET}", None),
        ("http://127.0.0.1/v1", SECRET),
    ],
)
def test_a_key_on_the_command_line_is_refused_and_not_repeated(url, variable):
    with pytest.raises(ValTimingError) as caught:
        Endpoint(url, "m", variable)
    assert SECRET not in str(caught.value)
