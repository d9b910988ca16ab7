from types import SimpleNamespace

import torch

from qpkg.running import each, estimates
from qpkg.training.loop import on_fit


def test_training_and_testing_each_grow_with_their_own_split(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(estimates, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def rehearsal():
        clock.now += 4
        return 5

    def case(seed):
        clock.now += 1  # building a model costs the same for any corpus
        on_fit.get()(SimpleNamespace(path=None, seconds=rehearsal, model=torch.nn.Identity()))
        clock.now += 2

    cost = estimates.Cost()
    estimates.rehearse(each(case, seed=[0, 1, 2]), cost, scale=10, test_scale=100)
    assert (cost.training, cost.testing) == (3 * 10 * 5, 3 * (1 + 100 * 2))
