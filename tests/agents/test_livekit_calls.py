"""Whole calls through a real AgentSession."""

import asyncio

import numpy as np
import pytest
from livekit.agents import StopResponse, llm

import valtiming
from calls import CALLS, HINT, hinted, page_code, the_starter_hears_bad_news_but_not_a_booking, turn, until
from livekit_call import Call, Listener
from scripted import BAD_NEWS, calm, scripted_detector, upset
from speech import RATE, silence
from valtiming.livekit import ValidationHint


def run(script, agent=None, interruption=None, preemptive=False, **options):
    async def main():
        call = Call(interruption, preemptive)
        async with call.session:
            await call.session.start(agent or Listener(ValidationHint(scripted_detector(), max_wait=30, **options)))
            await script(call)
        return call

    return asyncio.run(main())


@pytest.mark.parametrize("script", CALLS, ids=lambda script: script.__name__)
def test_ordinary_conversation(script):
    run(script, **CALLS[script])


def test_loud_sound_over_the_agent_does_not_count_if_livekit_lets_the_agent_go_on():
    async def script(call):
        async with call.agent_speaks() as speech:
            await call.send(upset(1)[: 2 * RATE], RATE)
            assert call.session.user_state == "speaking" and not speech.interrupted
        await turn(call, calm(2))

    assert hinted(run(script, interruption={"min_words": 1})) == [False]


def test_a_barge_in_is_heard_from_its_start():
    async def script(call):
        async with call.agent_speaks() as speech:
            await turn(call, np.concatenate([upset(2)[: RATE // 3], calm(2)[RATE // 3 :]]))
            assert speech.interrupted

    assert hinted(run(script)) == [True]


def test_a_preemptive_reply_is_made_again_with_the_hint():
    call = run(lambda call: turn(call, upset(2)), preemptive=True)
    assert [(message["role"], message["content"]) for message in call.prompts[-1][-2:]] == [
        ("user", "words"),
        ("system", HINT),
    ]


def test_a_turn_is_decided_though_a_mute_cuts_it_off():
    async def script(call):
        await call.send(upset(1)[: 2 * RATE], RATE)
        async with call.muted():
            call.stt.current.say("words")
            await call.reply_to(lambda: call.session.commit_user_turn(transcript_timeout=0.1))

    assert hinted(run(script)) == [True]


def test_a_turn_that_is_cleared_gives_no_hint_and_uses_no_gap():
    async def script(call):
        await call.send(np.concatenate([upset(1), silence(0.5)]), RATE)
        call.session.clear_user_turn()
        await turn(call, calm(2))
        await turn(call, upset(2))

    assert hinted(run(script, min_gap=20)) == [False, True]


def test_a_turn_whose_reply_is_skipped_gives_no_hint_and_uses_no_gap():
    async def script(call):
        await call.send(upset(2)[:RATE], RATE)
        call.stt.current.say(BAD_NEWS)
        await call.session.commit_user_turn(transcript_timeout=1, skip_reply=True)
        await until(lambda: BAD_NEWS in str(call.history))
        await turn(call, calm(2))
        await turn(call, upset(2))

    assert hinted(run(script, min_gap=60)) == [False, True]


def test_nor_does_one_that_the_agent_ignores():
    class Choosy(Listener):
        ignored = False

        async def on_user_turn_completed(self, turn_ctx, new_message):
            await self.hint.add_to(turn_ctx)
            if not self.ignored:
                self.ignored = True
                raise StopResponse

    async def script(call):
        await call.send(np.concatenate([upset(2), silence(0.7)]), RATE)
        call.stt.current.say("words")
        await until(lambda: call.session.current_agent.ignored)
        await turn(call, calm(2))
        await turn(call, upset(2))

    assert hinted(run(script, Choosy(ValidationHint(scripted_detector(), min_gap=60, max_wait=30)))) == [False, True]


def test_the_gap_outlasts_a_handoff():
    async def script(call):
        await turn(call, upset(2))
        before = call.stt.current
        call.session.update_agent(Listener(call.session.current_agent.hint))
        await until(lambda: call.stt.current is not before)
        await turn(call, upset(2))
        await call.send(silence(6), RATE)
        await turn(call, upset(2))

    assert hinted(run(script, min_gap=8)) == [True, False, True]


def test_a_hint_that_hears_nothing_says_so():
    with pytest.raises(valtiming.ValTimingError, match="stt_node"):
        asyncio.run(ValidationHint(scripted_detector()).add_to(llm.ChatContext()))


def test_the_pages_agent_runs_with_the_starter():
    page = {}
    exec(page_code("stt_node"), page)
    run(the_starter_hears_bad_news_but_not_a_booking, page["Listener"]())
