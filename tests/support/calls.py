"""Calls that every agent framework must get right. Each takes a framework's `Call`, and asserts on its LLM's prompts.

A `Call` has `send(samples, rate)`, `finish_turn(text)`, `type_message(text)`, `agent_speaks()`, `muted()` and
`prompts`. `finish_turn` gives the transcript, and `type_message` the text; both wait for the reply. While `stalls` is
true the LLM never answers, and they wait only for it to be called.
"""

import asyncio
import re
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.signal import resample_poly

from scripted import BAD_NEWS, calm, upset, word
from speech import RATE, silence

PATIENCE = 20  # seconds
HINT = "From the user's voice, this may be a moment to acknowledge how they feel, briefly, before going on."


def pcm_chunks(samples, rate=RATE, channels=1):
    """16 kHz floats as 20 ms chunks of 16-bit audio at `rate`."""
    pcm = (resample_poly(samples, rate, RATE).clip(-1, 1) * 32767).astype(np.int16).repeat(channels)
    size = rate // 50 * channels
    return [pcm[at : at + size].tobytes() for at in range(0, len(pcm), size)]


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.002)


def page_code(word):
    """The one Python sample on the agents' page that holds `word`."""
    page = (Path(__file__).parents[2] / "docs" / "agents.md").read_text()
    (sample,) = (code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if word in code)
    return sample


def hinted(call):
    return [HINT in str(prompt) for prompt in call.prompts]


async def turn(call, *utterances, text="words", rate=RATE):
    for utterance in utterances:
        await call.send(np.concatenate([utterance, silence(0.4)]), rate)
    await call.send(silence(0.3), rate)
    await call.finish_turn(text)


async def a_calm_word_does_not_cancel_the_hint_and_the_next_turn_has_none(call):
    await turn(call, upset(1), word())
    await turn(call, calm(2))
    assert hinted(call) == [True, False]


async def two_upset_sentences_in_a_turn_get_one_hint(call):
    await turn(call, upset(1), upset(2))
    await turn(call, upset(2))
    assert hinted(call) == [True, False] and str(call.prompts[0]).count(HINT) == 1


async def the_agents_echo_gets_no_hint_and_nor_does_a_typed_message(call):
    await turn(call, calm(2))
    async with call.agent_speaks():
        await call.send(upset(1) / 100, RATE)
    await call.send(silence(0.15), RATE)
    await turn(call, calm(2))
    await call.send(silence(6), RATE)
    await call.type_message("typed")
    assert hinted(call) == [False, False, False]


async def a_message_typed_after_an_upset_turn_has_no_hint(call):
    await turn(call, upset(2))
    await call.type_message("words")  # the same as was spoken
    assert hinted(call) == [True, False]


async def the_user_can_barge_in(call):
    async with call.agent_speaks():
        await call.send(calm(1) / 100, RATE)
        await call.send(silence(0.5), RATE)
        await turn(call, upset(2))
    assert hinted(call) == [True]


async def a_mute_counts_toward_the_gap(call):
    await turn(call, upset(2))
    async with call.muted():
        await call.send(silence(0.2), RATE)
    with patch("valtiming.inference.turn.time", monotonic=lambda: time.monotonic() + 10):
        await turn(call, upset(2))
    assert hinted(call) == [True, True]


async def the_hint_lasts_through_two_tool_calls_and_no_longer(call):
    call.tool_calls = 2
    await turn(call, upset(2))
    assert HINT not in str(call.history)
    await turn(call, calm(2))
    assert hinted(call) == [True, True, True, False]


async def a_story_that_ends_upset_gets_the_hint(call):
    await turn(call, *[calm(2)] * 4, upset(2))
    assert hinted(call) == [True]


async def a_reply_that_is_never_spoken_spends_no_gap(call):
    await cancelled_turn(call, upset(2))
    await turn(call, upset(2))
    await turn(call, upset(2))
    assert hinted(call) == [True, True, False]


async def one_reply_answers_both_an_upset_turn_and_the_calm_one_that_cut_in(call):
    await cancelled_turn(call, upset(2)[:RATE])
    await turn(call, calm(1))
    await turn(call, calm(2))
    assert hinted(call) == [True, True, False]


async def bad_news_in_a_calm_voice_gets_the_hint(call):
    await turn(call, calm(2), text=BAD_NEWS)
    await turn(call, calm(2))
    assert hinted(call) == [True, False]


async def the_starter_hears_bad_news_but_not_a_booking(call):
    await turn(call, calm(1), text="I would like a table for two at seven.")
    await turn(call, calm(1), text=BAD_NEWS)
    assert hinted(call) == [False, True]


async def the_words_can_be_left_unread(call):
    await turn(call, calm(2), text=BAD_NEWS)
    assert hinted(call) == [False]


async def cancelled_turn(call, utterance):
    call.stalls = True
    await turn(call, utterance)
    call.stalls = False
    await call.send(silence(0.3), RATE)


CALLS = {
    a_story_that_ends_upset_gets_the_hint: {},
    a_reply_that_is_never_spoken_spends_no_gap: {"min_gap": 60},
    one_reply_answers_both_an_upset_turn_and_the_calm_one_that_cut_in: {},
    bad_news_in_a_calm_voice_gets_the_hint: {},
    the_words_can_be_left_unread: {"words": False},
    a_calm_word_does_not_cancel_the_hint_and_the_next_turn_has_none: {},
    two_upset_sentences_in_a_turn_get_one_hint: {"min_gap": 60},
    the_agents_echo_gets_no_hint_and_nor_does_a_typed_message: {},
    a_message_typed_after_an_upset_turn_has_no_hint: {},
    the_user_can_barge_in: {},
    a_mute_counts_toward_the_gap: {"min_gap": 8},
    the_hint_lasts_through_two_tool_calls_and_no_longer: {},
}
