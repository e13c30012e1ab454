"""Where blocks are computed."""

from softmeans.backends.base import Backend, BackendUnavailable
from softmeans.backends.dispatch import choose, choose_backend, on_device
from softmeans.backends.pricing import Workload

__all__ = ["Backend", "BackendUnavailable", "Workload", "choose", "choose_backend", "on_device"]
