import numpy as np
import pandas as pd
import pytest
from scipy import stats

from qpkg.data.corpus import split_groups
from qpkg.statistics import accuracies, gain, level, speaker_interval, wilson_interval


def test_paired_gain_is_scipys_paired_t_interval(rng):
    a, b = rng.random((2, 5))
    runs = pd.DataFrame({"model": [*"aaaaabbbbb"], "seed": [*range(5)] * 2, "accuracy": [*a, *b]})
    interval = stats.ttest_rel(a, b).confidence_interval()
    found = gain(runs.sample(frac=1, random_state=0), "a", "b")
    assert found == pytest.approx(((a - b).mean(), *interval, 5))


@pytest.mark.parametrize("people", [6, 60])
def test_intervals_cover_both_seeds_and_speakers_and_stay_in_range(people, rng):
    covered = []
    for _ in range(60):
        ease, luck = rng.uniform(-0.1, 0.1, (2, 1, people)), rng.uniform(-0.03, 0.03, (2, 3, 1))
        correct = rng.binomial(20, np.array([0.85, 0.8])[:, None, None] + ease + luck)
        rows = pd.MultiIndex.from_product(
            [[*"ab"], range(3), range(people)], names=["model", "seed", "speaker"]
        )
        speakers = pd.DataFrame({"clips": 20, "correct": correct.ravel()}, rows).reset_index()
        runs = accuracies(speakers, ["model", "seed"])
        first, change = level(runs[:3]), gain(runs, "a", "b", speakers=speakers)
        covered += [first.low < 0.85 < first.high <= 1, change.low < 0.05 < change.high]
    assert np.mean(covered) > 0.92


def test_more_clips_of_the_same_speakers_do_not_narrow_the_interval():
    correct, speakers = np.arange(400) % 2, np.arange(400)
    low, high = speaker_interval(correct, speakers)
    assert (high - low) / 2 == pytest.approx(1.96 * 0.5 / 20, rel=0.1)
    assert speaker_interval(correct.repeat(9), speakers.repeat(9)) == (low, high)


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (7, 20), (50, 50)])
def test_wilsons_interval_is_scipys(hits, trials):
    expected = stats.binomtest(hits, trials).proportion_ci(method="wilson")
    assert wilson_interval(hits / trials, trials) == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize("people", [40, 100, 300])
def test_the_share_of_people_asked_for_is_tested(people):
    splits = split_groups(pd.Series([f"person {n}" for n in range(people)]), test=0.5)
    assert (splits == "test").sum() == people // 2


@pytest.mark.parametrize("correct", [(10, 10), (9, 8)])
def test_two_speakers_who_happen_to_agree_settle_nothing(correct):
    rows = [
        (m, seed, who, 10, hits)
        for m, hits in zip("ab", correct, strict=True)
        for seed in range(3)
        for who in (0, 1)
    ]
    speakers = pd.DataFrame(rows, columns=["model", "seed", "speaker", "clips", "correct"])
    runs = accuracies(speakers, ["model", "seed"])
    change = gain(runs, "a", "b", speakers=speakers)
    assert change.low < 0 < 0.1 < change.high and level(runs[:3]).low < 0.85
