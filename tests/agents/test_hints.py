import pytest

from calls import HINT
from valtiming import Decision, ValTimingError
from valtiming.inference.decision import EMOTIONS
from valtiming.inference.hints import Hints


def heard(emotion, probability, validate=True):
    return Decision(0, 0, 1, 0.9, validate, emotion, emotion and {emotion: probability})


@pytest.mark.parametrize(
    ("decision", "hint"),
    [
        (heard("sadness", 0.85), f"{HINT} They may feel sadness."),
        (heard("sadness", 0.6), HINT),
        (heard("neutral", 0.99), HINT),
        (heard(None, None), HINT),
        (heard("sadness", 0.99, validate=False), None),
        (None, None),
    ],
)
def test_the_emotion_is_named_only_on_request_and_when_the_model_is_sure(decision, hint):
    assert Hints(sure=0.8)(decision) == hint
    assert Hints()(decision) == (hint and HINT)


def test_each_emotion_has_its_own_japanese_hint():
    hints = {Hints("ja", sure=0.8)(heard(emotion, 0.9)) for emotion in EMOTIONS}
    assert len(hints) == len(EMOTIONS)
    assert not any(letter.isascii() for hint in hints for letter in hint)


def test_the_caller_can_word_it():
    assert Hints(wording="Be {kind}.")(heard("anger", 0.9)) == "Be {kind}."
    hints = Hints(wording=lambda decision, emotion: f"{emotion} at {decision.probability}", sure=0.5)
    assert [hints(heard("anger", 0.6)), hints(heard("anger", 0.4))] == ["anger at 0.9", "None at 0.9"]


def test_a_wording_that_fails_costs_only_the_hint(caplog):
    assert Hints(wording=lambda _, emotion: emotion.upper())(heard("anger", 0.4)) is None
    assert "wording failed" in caplog.text


@pytest.mark.parametrize("options", [{"language": "fr"}, {"language": "ja", "wording": "x"}, {"sure": 80}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValTimingError, match=next(iter(options))):
        Hints(**options)
