"""The limits that keep one client from exhausting the service."""

from dataclasses import asdict, dataclass

from ptr.utils.errors import ArgumentError, truncate_repr


@dataclass(frozen=True)
class ServerLimits:
    """A request over one of the first two gets the status 413, and over the last, 429.

    Attributes:
        max_request_bytes: The size of a request's body.
        max_pairs: The ordered pairs of a request's mentions, given or recognized.
        max_queue_length: The requests that are waiting or running.
    """

    max_request_bytes: int = 1_000_000
    max_pairs: int = 20_000
    max_queue_length: int = 128

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, int) or value < 1:
                raise ArgumentError(f"`{name}` must be at least 1, found {truncate_repr(value)}.")
