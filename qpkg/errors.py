"""Kinds of bad input that callers tell apart."""


class TooFew(ValueError):
    """There are not enough speakers, words or clips to learn from and test on."""


class TooLarge(ValueError):
    """The input is past a stated limit."""
