"""How a function says what went wrong. Any other exception means that the work may have been done."""


class Failed(Exception):
    """Nothing was done, and trying again would not help. The model reads the message."""


class TryLater(Exception):
    """Nothing was done, and it may work later: after `after` seconds, if that is known."""

    def __init__(self, message: str, after: float | None = None) -> None:
        super().__init__(message)
        self.after_ms = None if after is None else int(min(max(after, 0) * 1000, 2**63))


class Undeliverable(Exception):
    """The function ran, but Muster cannot take its result."""


class StartError(Exception):
    """A worker or a client cannot reach Muster as it is set up."""
