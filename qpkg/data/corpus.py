"""The one interface to labelled recordings."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qpkg.errors import TooFew

SPLITS = ("train", "validation", "test")
# Chosen by split sizes alone, to come near 70/10/20 on the sample and on the test archive.
# Changing it would change every chapter's splits.
SALT = "qpkg-133"
MANY_GROUPS = 100  # from here on, a hash alone gives every split its share


@dataclass(frozen=True, eq=False)
class Corpus:
    """Clips of single words, divided into training, validation and test splits.

    ``clips`` has a row a clip, with at least ``path``, ``word``, ``speaker`` and ``split``. No
    value of the column ``kept_apart`` may occur in two splits.
    """

    name: str
    clips: pd.DataFrame
    synthetic: bool = False
    kept_apart: str = "speaker"

    def __post_init__(self) -> None:
        for split in SPLITS:
            if not (self.clips["split"] == split).any():
                raise TooFew(
                    f"the {split} split of {self.name} is empty: its {len(self.clips)} clips have "
                    f"{self.clips[self.kept_apart].nunique()} {self.kept_apart}(s), and each "
                    "split needs some of its own"
                )
        spread = self.clips.groupby(self.kept_apart, sort=False)["split"].nunique()
        if spread.max() > 1:
            raise ValueError(f"{self.kept_apart} {spread.idxmax()} of {self.name} is in two splits")

    @property
    def label(self) -> str:
        """The name to print beside any number measured on this corpus."""
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    @property
    def words(self) -> list[str]:
        """The vocabulary; a word's position is its class number."""
        return sorted(self.clips["word"].unique())

    def split(self, name: str) -> pd.DataFrame:
        """Return one split's rows."""
        return self.clips[self.clips["split"] == name]

    def splits(self) -> Iterator[tuple[str, pd.DataFrame]]:
        return ((name, self.split(name)) for name in SPLITS)

    def labels(self, split: str) -> np.ndarray:
        """Return the class number of each clip in a split."""
        return np.searchsorted(self.words, self.split(split)["word"].to_numpy(str))

    def manifest(self) -> pd.DataFrame:
        """Count each split's clips, speakers and words."""
        counts = self.clips.groupby("split").agg(
            clips=("path", "size"), speakers=("speaker", "nunique"), words=("word", "nunique")
        )
        return counts.loc[list(SPLITS)]


def stable_hash(text: str) -> int:
    """Return a 64-bit number that is the same on every machine."""
    return int.from_bytes(hashlib.sha256(f"{SALT}:{text}".encode(errors="replace")).digest()[:8])


def hashed_split(group: str) -> str:
    """Send a speaker to training, validation or test, with chances of 70, 10 and 20 in 100."""
    percentile = stable_hash(group) % 100
    return "train" if percentile < 70 else "validation" if percentile < 80 else "test"


def split_groups(groups: pd.Series, *, test: float | None = None) -> pd.Series:
    """Give each row its group's split.

    Many groups are split by their hash. Few, or with a share for ``test``, are dealt out: that
    share or 30% to test, and 15% to validation.
    """
    names = sorted(groups.unique(), key=stable_hash)
    if len(names) >= MANY_GROUPS and test is None:
        return groups.map(hashed_split)
    held = ["test"] * max(1, round((test or 0.3) * len(names)))
    held += ["validation"] * max(1, round(0.15 * len(names)))
    return groups.map(dict.fromkeys(names, "train") | dict(zip(names, held, strict=False)))


def speaker_folds(corpus: Corpus, number: int, of: int) -> pd.Series:
    """Give each row its split for one fold of a cross-validation, which tests everybody once."""
    groups = corpus.clips["speaker"]
    names = sorted(groups.unique(), key=stable_hash)
    tested = names[number::of]
    # Start after the tested speaker, so that validation goes round too.
    others = [name for name in names[number:] + names[:number] if name not in tested]
    if of > len(names) or len(others) < 2:
        raise TooFew(f"{corpus.name} has {len(names)} speakers: too few for {of} folds")
    held = dict.fromkeys(others[: max(1, round(0.15 * len(others)))], "validation")
    return groups.map(dict.fromkeys(others, "train") | held | dict.fromkeys(tested, "test"))
