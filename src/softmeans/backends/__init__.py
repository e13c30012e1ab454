"""Where blocks are computed."""

from softmeans.backends.base import Backend, BackendUnavailable
from softmeans.backends.dispatch import choose_backend, from_device, on_device
from softmeans.backends.pricing import Workload

__all__ = [
    "Backend",
    "BackendUnavailable",
    "Workload",
    "choose_backend",
    "from_device",
    "on_device",
]
