from threading import get_ident

from qpkg import threads


def test_a_job_that_shares_its_own_work_starts_no_more_threads(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)

    def job(_):
        return get_ident(), threads.in_threads(lambda _: get_ident(), range(3))

    for outer, inner in threads.in_threads(job, range(4)):
        assert outer != get_ident() and inner == [outer] * 3
