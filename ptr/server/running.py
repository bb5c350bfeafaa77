"""Running the service in this process: its socket, its warm-up, its log and its shutdown."""

import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

import uvicorn

from ptr.inference.extractor import RelationExtractor
from ptr.server.app import create_app
from ptr.server.guard import API_KEY_VARIABLE
from ptr.server.limits import ServerLimits
from ptr.utils.errors import ArgumentError, InputError

logger = logging.getLogger(__name__)

_MAX_PORT = 65535
_WARM_UP_EXAMPLE = {"text": "Ada met Bo.", "subject": "Ada", "object": "Bo"}


def run_server(
    load_extractor: Callable[[], RelationExtractor],
    host: str,
    port: int,
    api_key: str | None,
    limits: ServerLimits,
) -> None:
    """Return once SIGTERM has arrived and the requests in flight are answered."""
    with _bind_socket(host, port, bool(api_key)) as listener:
        extractor = load_extractor()
        extractor.warm_up(raw_text=True)
        # The library's warnings quote its input, such as unknown entity types.
        logging.getLogger("ptr").setLevel(logging.ERROR)
        logger.setLevel(logging.INFO)
        _run_sample_calls(extractor)
        app = create_app(extractor, api_key, limits)
        # The other parser, httptools, saves a millisecond but does not limit the size of headers.
        config = uvicorn.Config(app, http="h11", ws="none", log_level="error", access_log=False)
        server = uvicorn.Server(config)
        # uvicorn sends the signal again after its shutdown, which would end with a failure status.
        signal.signal(signal.SIGTERM, server.handle_exit)
        listener.listen(config.backlog)
        name = f"[{host}]" if ":" in host else host
        logger.info("Serving at http://%s:%d", name, listener.getsockname()[1])
        server.run([listener])


def _bind_socket(host: str, port: int, has_api_key: bool) -> socket.socket:
    """Binding precedes loading the model, so that an address that is in use fails at once."""
    if not 0 <= port <= _MAX_PORT:
        raise ArgumentError(f"`port` must be from 0 to {_MAX_PORT}, found {port}.")
    try:
        family, type_, protocol, _, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda each: each[0]
        )
        if not (has_api_key or ip_address(address[0]).is_loopback):
            raise ArgumentError(
                f"`host` {host!r} is open to other machines. Set {API_KEY_VARIABLE} to a secret "
                "that clients must send, or leave `host` out."
            )
        listener = socket.socket(family, type_, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise ArgumentError(
            f"cannot listen on {host!r}, port {port}: {error}. Change `host` or `port`."
        ) from None
    return listener


def _run_sample_calls(extractor: RelationExtractor) -> None:
    """A model that cannot serve one of the two methods still serves the other."""
    with suppress(InputError):
        extractor.predict(_WARM_UP_EXAMPLE)
    with suppress(InputError):
        extractor.extract(_WARM_UP_EXAMPLE["text"])
