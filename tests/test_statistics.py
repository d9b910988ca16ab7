import numpy as np
import pandas as pd
import pytest
from scipy import stats

from qpkg.data.corpus import split_groups
from qpkg.statistics import paired_gain, speaker_interval, wilson_interval


def test_paired_gain_is_scipys_paired_t_interval(rng):
    a, b = rng.random((2, 5))
    runs = pd.DataFrame({"model": [*"aaaaabbbbb"], "seed": [*range(5)] * 2, "accuracy": [*a, *b]})
    gain = paired_gain(runs.sample(frac=1, random_state=0), "a", "b")
    interval = stats.ttest_rel(100 * a, 100 * b).confidence_interval()
    assert gain.tolist() == pytest.approx([100 * (a - b).mean(), *interval])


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
