"""How often each word was said, from reports that a recogniser and then noise have changed."""

import numpy as np

DRAWS = 2000


def channel(confusions: np.ndarray, p: float, codes: int) -> np.ndarray:
    """Return the chance of each code (rows) for each spoken word (columns).

    ``confusions`` (..., words, words) counts what was heard (across) for what was said (down).
    With probability ``p``, the code is replaced by any of ``codes``.
    """
    heard = (confusions / confusions.sum(axis=-1, keepdims=True)).swapaxes(-1, -2)
    unused = [(0, 0)] * (heard.ndim - 2) + [(0, codes - heard.shape[-1]), (0, 0)]
    return np.asarray((1 - p) * np.pad(heard, unused) + p / codes)


def corrected_counts(reports: np.ndarray, p: float, confusions: np.ndarray) -> np.ndarray:
    """Estimate each word's count from each code's, as rows of estimate, low and high (95%).

    An estimate is unbiased, so it may be negative. Its interval covers the noise, the recogniser's
    errors, and how loosely ``confusions`` pins those down.
    """

    def solved(matrix: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.pinv(matrix) @ counts[..., None])[..., 0]

    rng, total = np.random.default_rng(0), reports.sum()
    estimate = solved(channel(confusions, p, len(reports)), reports)
    # An error that was never seen is still possible: each row gets one more, spread over the words.
    likely = rng.gamma(confusions + 1 / len(confusions), size=(DRAWS, *confusions.shape))
    others = channel(likely, p, len(reports)).swapaxes(1, 2)
    said = np.rint(estimate.clip(0) * total / max(estimate.clip(0).sum(), 1)).astype(int)
    again = rng.multinomial(said, others / others.sum(axis=2, keepdims=True)).sum(axis=1)
    errors = solved(channel(confusions, p, len(reports)), again) - said
    high, low = estimate - np.quantile(errors, [0.025, 0.975], axis=0)
    return np.column_stack(
        [
            estimate,
            np.minimum(low, estimate).clip(0, total),
            np.maximum(high, estimate).clip(0, total),
        ]
    )
