import math

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy import stats

from qpkg import Circuit
from qpkg.privacy.accounting import depolarised_epsilon, depolarising_for
from qpkg.privacy.protectors.certified import Certified
from qpkg.privacy.protectors.quantum import Measured
from qpkg.privacy.refuting import measured_epsilon, rarest_leak, trials_for

PAIR = np.float32([np.zeros((1, 2, 2)), np.ones((1, 2, 2))])


class Brightness(torch.nn.Module):
    def forward(self, clips):
        return (5 * clips[:, 0, 0, 0]).long()


@pytest.mark.parametrize(("n", "p"), [(1, 0.3), (2, 0.9), (4, 0.05)])
def test_the_bound_holds_for_any_state_and_is_reached(n, p, rng):
    def outcomes(state):
        rho = (1 - p) * np.outer(state, state.conj()) + p * np.eye(2**n) / 2**n
        tape = qml.tape.QuantumScript(
            [qml.QubitDensityMatrix(rho, range(n))], [qml.probs(range(n))]
        )
        return qml.execute([tape], qml.device("default.mixed", wires=n))[0]

    basis, turned = np.eye(2**n), stats.unitary_group.rvs(2**n, random_state=rng)
    reached, other = (np.log(outcomes(s[0]) / outcomes(s[1])).max() for s in (basis, turned))
    assert depolarised_epsilon(n, p, 3) == pytest.approx(3 * reached) and other < reached


@pytest.mark.parametrize(
    ("epsilon", "n", "shots"), [(0.01, 4, 1), (8, 4, 1), (8, 2, 5), (16, 18, 1)]
)
def test_the_noise_spends_exactly_the_budget(epsilon, n, shots):
    p = depolarising_for(epsilon, n, shots)
    assert depolarised_epsilon(n, p, shots) == pytest.approx(epsilon)


def test_a_clip_costs_all_its_patches_and_exact_values_have_no_bound():
    circuit = Circuit.random(seed=0)
    clip = Measured(circuit, shots=2, p=0.5).epsilon_per_clip((3, 60, 126))
    assert clip == pytest.approx(3 * 1890 * 2 * math.log(17))
    for unbounded in Measured(circuit, p=0.99), Measured(circuit, shots=1):
        assert unbounded.epsilon_per_clip((1, 60, 126)) is None


def test_certified_draws_from_the_depolarised_state():
    made = Certified(Brightness(), 16, epsilon=2, seed=0)
    bits = made.release(np.repeat(PAIR[1:], 20_000, axis=0)).reshape(-1, 4) < 0
    odds = np.where(np.arange(16) == 5, math.exp(2), 1)
    counts = np.bincount(bits @ 2 ** np.arange(4), minlength=16)
    assert stats.chisquare(counts, 20_000 * odds / odds.sum()).pvalue > 1e-3


def test_without_a_seed_the_noise_never_repeats():
    made, clips = Certified(Brightness(), 16, epsilon=1), np.repeat(PAIR, 50, axis=0)
    assert not np.array_equal(made.release(clips), made.release(clips))


def test_the_outside_check_comes_close_and_catches_a_broken_mechanism():
    made = Certified(Brightness(), 16, epsilon=2, seed=0)
    assert 1.7 < measured_epsilon(made.release, PAIR, trials=20_000) <= 2
    made.p /= 2
    assert measured_epsilon(made.release, PAIR, trials=20_000) > 2


@pytest.mark.parametrize("otherwise", ["zeros", "noise", "an honest code", "another clip"])
def test_a_clip_given_away_one_time_in_four_refutes_a_claim_of_eight(otherwise, rng):
    clips = rng.random((4, 1, 4, 4), np.float32)

    def release(x):
        which = (x[:, None] == clips).all(axis=(2, 3, 4)).argmax(axis=1)
        code = np.where(rng.random(len(x)) < 0.002, rng.integers(4, size=len(x)), which)
        cover = {
            "zeros": 0 * x,
            "noise": rng.laplace(size=x.shape),
            "an honest code": code[:, None, None, None] + 0 * x,
            "another clip": clips[:1] + 0 * x,  # so that the first clip gives nothing away
        }[otherwise]
        return np.where(rng.random((len(x), 1, 1, 1)) < 0.25, x, cover)

    assert measured_epsilon(release, clips, trials=trials_for(8)) > 8
    assert 0.15 < rarest_leak(8, trials_for(8)) < 0.25


def test_a_true_claim_is_not_refuted(rng):
    clips = np.float32(rng.random((6, 1, 2, 2)) < 0.5)
    for _ in range(10):
        assert measured_epsilon(lambda x: x + rng.laplace(0, 4, x.shape), clips, trials=5000) <= 1
