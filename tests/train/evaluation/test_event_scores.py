import pytest

from valtiming.data_builders.schema import Row
from valtiming.inference.decision import Decision
from valtiming.train.evaluation.events import detect_tracks, event_scores, match, pick_event_threshold


def labelled(*ends_and_labels, channel=0):
    return [Row("talk.wav", "", end - 10, end, channel=channel, label=label) for end, label in ends_and_labels]


class Scripted:
    def __init__(self, *ends_and_probabilities):
        self.decisions = [Decision(0, end - 1, end, probability, False) for end, probability in ends_and_probabilities]
        self.channels = []

    def detect(self, audio, channel):
        self.channels.append(channel)
        return self.decisions


ROWS = labelled((10, 1), (40, 1), (70, 0), (100, 1), (120, 1))


def test_each_label_takes_one_decision_within_half_a_second():
    detector = Scripted(
        (9.8, 0.8),  # a second answer to the same label is false
        (10.5, 0.9),
        (25, 0.7),  # at a pause that nobody labelled
        (40.6, 0.9),  # too late: both false and missed
        (70, 0.1),
        (100, 0.4),  # under the threshold
        (120.2, 0.6),
        (300, 0.9),  # after the labels have ended
    )
    scores = event_scores([match(ROWS, detector.decisions)], 0.5)
    assert scores["counts"] == {"tp": 2, "fp": 3, "fn": 2}
    assert [scores[key] for key in ("precision", "recall", "false_per_minute")] == pytest.approx([0.4, 0.5, 1.5])
    assert not any(scores["intervals"].values())  # two minutes are too few to resample


def test_the_threshold_rises_above_pauses_that_clips_never_show():
    detector = Scripted(*[(end, 0.9) for end in (10, 40, 100, 120)], (70, 0.1), (20, 0.7), (30, 0.7), (50, 0.7))
    assert pick_event_threshold(detector, ROWS) == (pytest.approx(0.8), True)


def test_clips_have_no_events():
    clips = [Row(f"{n}.wav", "", label=n % 2) for n in range(4)]
    assert pick_event_threshold(Scripted((1, 0.9)), clips) is None


def test_a_channel_that_training_shares_is_left_out():
    detector = Scripted((10, 0.9))
    tracks = detect_tracks(detector, ROWS + labelled((15, 1), (45, 0), channel=1), others=labelled((200, 0)))
    assert (len(tracks), detector.channels) == (1, [1])
