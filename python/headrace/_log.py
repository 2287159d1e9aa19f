"""The package's logger."""

import logging
from collections.abc import Iterable

logger = logging.getLogger("headrace")


def log_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        # A name that is not UTF-8 must not break the handler.
        logger.warning("%s", message.encode(errors="backslashreplace").decode())
