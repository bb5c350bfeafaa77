"""`serve`: a model as an HTTP service."""

import argparse
import os
from dataclasses import fields
from functools import partial
from typing import Any

from ptr.cli.extraction import add_entity_flags, get_entity_options
from ptr.cli.inference import add_model_flags
from ptr.server.limits import ServerLimits
from ptr.utils.lazy_imports import import_extra


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("serve", help="serve a model over HTTP")
    add_model_flags(parser)
    add_entity_flags(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="another than loopback needs PTR_API_KEY")
    add("--port", type=int, default=8000, help="0 selects a free one (default: %(default)s)")
    for name, meaning in {
        "max_request_bytes": "of a request's body",
        "max_pairs": "of a request's mentions",
        "max_queue_length": "in requests",
    }.items():
        default = getattr(ServerLimits, name)
        add(f"--{name}", type=int, default=default, help=f"{meaning} (default: {default})")
    parser.set_defaults(run=run_serve)


def run_serve(arguments: argparse.Namespace) -> None:
    for name in ("fastapi", "uvicorn"):
        import_extra(name, "serve")
    from ptr.inference.extractor import RelationExtractor
    from ptr.server.guard import API_KEY_VARIABLE
    from ptr.server.running import run_server

    limits = ServerLimits(*(getattr(arguments, each.name) for each in fields(ServerLimits)))
    load_extractor = partial(
        RelationExtractor.from_pretrained,
        arguments.model,
        arguments.device,
        arguments.precision,
        arguments.rules,
        show_progress=False,
        **get_entity_options(arguments),
    )
    api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
    run_server(load_extractor, arguments.host, arguments.port, api_key, limits)
