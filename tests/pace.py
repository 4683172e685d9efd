from lpcore.timing import turns


def time_briefly(monkeypatch):
    """Timings in this process take two rounds, since no test depends on their outcome."""
    monkeypatch.setattr(turns, "SCREENING", turns.Effort(2, 0, 1))
    monkeypatch.setattr(turns, "FINAL", turns.Effort(2, 0, 1))
