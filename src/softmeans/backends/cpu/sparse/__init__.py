"""Passes over sparse rows, in memory of the order of C × D."""

from softmeans.backends.cpu.sparse.backend import SparseCpuBackend

__all__ = ["SparseCpuBackend"]
