"""Attack one protector on a folder of recordings, and give a verdict for each threat."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import qpkg
from qpkg.audit.verdicts import FIGURES, Thresholds, judge
from qpkg.data.clips import choose_stream, video_clips
from qpkg.data.commands import SAMPLE, spectrograms
from qpkg.data.corpus import Corpus, TooFew
from qpkg.data.examples import Arrays
from qpkg.data.folders import labelled_folder
from qpkg.privacy import refuting
from qpkg.privacy.catalogue import check_name, protector
from qpkg.privacy.evaluation import Evaluation, Score
from qpkg.privacy.learners import Learner
from qpkg.privacy.metrics.eer import trial_counts
from qpkg.privacy.metrics.ssim import ssim
from qpkg.privacy.protectors.base import Protector
from qpkg.privacy.protectors.own import Function

FORMAT, VERSION = "qpkg.audit", 1
EXAMPLES = 3
CLIPS_TRIED = 10  # in the test of a claimed ε


class Audit(NamedTuple):
    """The contents of report.json, and the best-rebuilt clips as pairs of (original, rebuilt)."""

    record: dict[str, Any]
    worst: list[tuple[np.ndarray, np.ndarray]]


def open_clips(
    data: Path, *, speakers: Path | None = None, stream: str | None = None
) -> tuple[Corpus, Mapping[str, Arrays]]:
    """Read a labelled folder as spectrograms, or as video."""
    corpus = labelled_folder(data, speakers)
    if data.resolve() == SAMPLE.resolve():
        corpus = Corpus("bundled sample", corpus.clips, synthetic=True)
    video = choose_stream(list(corpus.clips["path"]), stream) == "video"
    return video_clips(corpus) if video else spectrograms(corpus)


def audit(
    data: Path,
    name: str,
    *,
    thresholds: Thresholds | None = None,
    speakers: Path | None = None,
    stream: str | None = None,
    epsilon: float | None = None,
    epochs: int = 12,
    seed: int | None = None,
) -> Audit:
    """Train attackers on some speakers' protected clips, and score them on the others'."""
    check_name(name, epsilon=epsilon)
    record: dict[str, Any] = {"format": FORMAT, "version": VERSION, "qpkg": qpkg.__version__}
    record |= {"protector": name, "data": data.resolve().name, "epochs": epochs, "seed": seed}
    record |= dict.fromkeys(
        [*FIGURES, "epsilon_per_clip", "epsilon_measured", "rarest_leak", "stream"]
    )
    record |= {"splits": {}, "measures": {}, "notes": []}
    worst = []
    try:
        corpus, splits = open_clips(data, speakers=speakers, stream=stream)
        record |= {"data": corpus.label, "splits": corpus.manifest().to_dict("index")}
        record["stream"] = "video" if splits["test"].inputs.shape[1] > 1 else "audio"
        # The attackers' weights come from private recordings, so none reaches the disk.
        trial = Evaluation(corpus, splits, Learner(None, epochs, seed or 0))
        sample = splits["train"].inputs
        made = protector(name, sample, seed=seed, lessons=trial.lessons, epsilon=epsilon)
        worst = _measure(trial, made, record)
    except TooFew as error:
        record["notes"].append(f"Too little data: {str(error).replace(str(data), record['data'])}.")
    return Audit(record | judge(record, thresholds or Thresholds()), worst)


def _measure(
    trial: Evaluation, made: Protector, record: dict[str, Any]
) -> list[tuple[np.ndarray, np.ndarray]]:
    clips = trial.splits["test"].inputs
    scores, rebuilt = _attack(trial, made, "protected")
    controls = scores if type(made) is Protector else _attack(trial, Protector(), "original")[0]
    chances = {
        "word_accuracy": 1 / len(trial.corpus.words),
        "speaker_eer": 0.5,
        "reconstruction_ssim": trial.likeness(trial.guess_from_words()).value,
    }
    for figure, score in scores.items():
        record[figure] = score.value
        beside = {"control": controls[figure]._asdict(), "chance": chances[figure]}
        record["measures"][figure] = score._asdict() | beside
    if "speaker_eer" in scores:
        record["measures"]["speaker_eer"] |= trial_counts(trial.speakers["test"])
    else:
        record["notes"].append("Too few known speakers with two clips each to try verification.")
    claim = record["epsilon_per_clip"] = made.epsilon_per_clip(clips.shape[1:])
    record["proved"] = claim is not None and not isinstance(made, Function)
    if claim is not None and len(clips) > 1 and claim <= refuting.MAX_CLAIM:
        print("Checking the claimed epsilon", file=sys.stderr)
        # Take the words in turn, each from a speaker at random.
        rows = trial.corpus.split("test").reset_index().sample(frac=1, random_state=0)
        some = rows.groupby("word").cumcount().sort_values(kind="stable").index[:CLIPS_TRIED]
        trials = refuting.trials_for(claim)
        record["epsilon_measured"] = refuting.measured_epsilon(
            made.release, clips[some], trials=trials
        )
        record["rarest_leak"] = refuting.rarest_leak(claim, trials)
    best = np.argsort(-ssim(rebuilt, clips).mean(axis=1))[:EXAMPLES]
    return list(zip(clips[best], rebuilt[best], strict=True))


def _attack(trial: Evaluation, made: Protector, name: str) -> tuple[dict[str, Score], np.ndarray]:
    released = trial.release(made)
    scores = {"word_accuracy": trial.word_accuracy(released, name)}
    if all(np.sum(np.bincount(who) > 1) > 1 for who in trial.speakers.values()):
        scores["speaker_eer"] = trial.speaker_eer(released, name)
    rebuilt = trial.rebuild(released, name)
    return scores | {"reconstruction_ssim": trial.likeness(rebuilt)}, rebuilt
