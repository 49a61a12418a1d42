"""`valtiming data label`"""

import argparse
import logging
import math
import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from valtiming.cli.options import add_encoding_argument
from valtiming.cli.outputs import add_overwrite_argument, check_output
from valtiming.errors import ValTimingError

if TYPE_CHECKING:
    from valtiming.data_builders.drafting.endpoint import Chat
    from valtiming.data_builders.drafting.labels import Drafted
    from valtiming.data_builders.schema import Corpus

JUDGE_CACHE, TRANSCRIPT_CACHE = ".judge-replies", ".transcripts"  # beside the output

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="folders, recordings, transcripts or typed dialogues"
    )
    parser.add_argument(
        "--output", "-o", required=True, metavar="CSV", help="the table to write: CSV, TSV, JSONL or xlsx"
    )
    add_overwrite_argument(parser)
    parser.add_argument("--phrases", metavar="FILE", help="your own phrase list; `valtiming data phrases` prints ours")
    parser.add_argument("--speakers", metavar="TABLE", help="who is who: file_name, speaker, and channel or alias")
    parser.add_argument("--only", metavar="WHO", help="label only this speaker's, or this channel's, utterances")
    parser.add_argument("--backchannels", action="store_true", help="give a listener's short remarks rows too")
    parser.add_argument(
        "--max-gap", type=_seconds, default=5.0, metavar="S", help="latest start of a reply (default: 5)"
    )
    parser.add_argument(
        "--silence", type=_seconds, default=0.3, metavar="S", help="pause that ends an utterance (default: 0.3)"
    )
    parser.add_argument(
        "--whisper",
        default="openai/whisper-small",
        metavar="MODEL",
        help="transcribes recordings that have no transcript (default: %(default)s)",
    )
    parser.add_argument("--language", help="for Whisper, such as ja or en (default: detected for each recording)")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="for Whisper (default: cpu)")
    add_encoding_argument(parser)
    judge = parser.add_argument_group("a language model as judge, in place of the phrase list")
    judge.add_argument(
        "--judge-url", metavar="URL", help="an OpenAI-compatible endpoint, which is sent the transcripts"
    )
    judge.add_argument("--judge-model", metavar="NAME", help="the model to ask there")
    judge.add_argument(
        "--judge-key-env", metavar="VARIABLE", help="the variable that holds its key (default: send none)"
    )


def run(args: argparse.Namespace) -> None:
    from valtiming.data_builders.corpus import raise_problems
    from valtiming.data_builders.drafting.corrections import Corrections
    from valtiming.data_builders.drafting.judge import judge_rows
    from valtiming.data_builders.schema import Corpus
    from valtiming.formats.tables import check_table_name

    output = Path(args.output)
    check_output(output, args.overwrite, filter(None, (args.phrases, args.speakers)))
    check_table_name(output)
    corrections = Corrections(output, args.encoding, args.inputs)
    if not corrections:  # earlier drafts may be their own transcript, but no other input is replaced
        check_output(output, args.overwrite, args.inputs)
    found = Corpus()
    with ExitStack() as stack:
        chat = _judge(args, stack)
        rows = _draft(args, found)
        if chat:
            judge_rows(rows, chat, found)
    for notice in found.notices():
        logger.warning("%s", notice)
    if rows:
        _report(output, corrections.save(rows))
    raise_problems(found.problems, limit=None)
    if not rows:
        raise ValTimingError(f"{', '.join(args.inputs)}: no recording or transcript with utterances to label")


def _draft(args: argparse.Namespace, found: "Corpus") -> "list[Drafted]":
    """A dialogue in which --only finds nobody is not transcribed, so a mistyped name costs little."""
    from valtiming.data_builders.drafting.chats import read_chats
    from valtiming.data_builders.drafting.dialogues import find_dialogues, with_words
    from valtiming.data_builders.drafting.inputs import sort_inputs
    from valtiming.data_builders.drafting.labels import Drafter
    from valtiming.data_builders.drafting.phrases import LANGUAGES, PhraseList
    from valtiming.data_builders.drafting.whisper import Transcriber, WhisperUnavailable
    from valtiming.data_builders.speakers import read_speakers

    folder = Path(args.output).parent
    speakers = read_speakers(args.speakers, args.encoding) if args.speakers else {}
    drafter = Drafter(PhraseList(args.phrases), folder, found, speakers, args.max_gap, args.only, args.backchannels)
    transcribe = Transcriber(args.whisper, args.language, folder / TRANSCRIPT_CACHE, args.device)
    inputs = sort_inputs(args.inputs, args.encoding, found)
    chats = read_chats(inputs.chats, found)
    rows: list[Drafted] = []
    voices = {turn.speaker for turns in chats.values() for turn in turns}
    for dialogue in find_dialogues(inputs, found, encoding=args.encoding, silence=args.silence, speakers=speakers):
        voices |= {drafter.speaker(utterance) or str(utterance.channel) for utterance in dialogue}
        if not any(map(drafter.wants, dialogue)):
            found.note(f"dialogues without {args.only!r}, left out", str(dialogue[0].audio))
            continue
        try:
            rows += drafter.spoken_rows(with_words(dialogue, transcribe, found))
        except ValTimingError as error:
            found.problems.append(str(error))
            if isinstance(error, WhisperUnavailable):
                break
    rows += (row for name, turns in chats.items() for row in drafter.typed_rows(name, turns))
    if args.only and voices and not rows and not found.problems:
        names = textwrap.shorten(", ".join(sorted(voices)), 300)
        raise ValTimingError(f"--only {args.only!r} leaves no utterance; the speakers or channels are {names}")
    for audio, language in transcribe.languages.items():
        if language not in LANGUAGES and not (args.phrases or args.judge_url):
            lacks = f"recordings in {language!r}, whose validations are missed: the phrase list has only"
            found.note(f"{lacks} {' and '.join(LANGUAGES.values())} (see --phrases and --judge-url)", str(audio))
    return rows


def _judge(args: argparse.Namespace, stack: ExitStack) -> "Chat | None":
    from valtiming.data_builders.drafting.endpoint import Chat, Endpoint
    from valtiming.data_builders.drafting.judge import REPLY_TOKENS

    if (args.judge_url, args.judge_model, args.judge_key_env) == (None, None, None):
        return None
    if not (args.judge_url and args.judge_model):
        raise ValTimingError("a judge needs both --judge-url and --judge-model: there is no default")
    endpoint = Endpoint(args.judge_url, args.judge_model, args.judge_key_env)
    return stack.enter_context(Chat(endpoint, Path(args.output).parent / JUDGE_CACHE, REPLY_TOKENS))


def _report(output: Path, rows: "list[Drafted]") -> None:
    from valtiming.data_builders.values import parse_label

    labels = [parse_label(row["label"]) for row in rows]
    print(f"{output}: {len(rows):,} utterances, {labels.count(1):,} validate and {labels.count(0):,} non-validate")
    if 1 in labels:
        logger.warning("These labels are drafts. Read the reply and rule columns, or listen with `valtiming annotate`.")
    else:
        logger.warning(
            "No reply was found to validate, so no model can be trained. Is the phrase list in their language?"
        )


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected seconds from 0, not {text}")
    return float(text)
