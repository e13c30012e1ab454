"""A stand-in for CuPy that runs the kernels' own text on the host, and checks it as it runs.

It shows that kernels and launch code are right; it says nothing about their speed on a card.
"""

from emulator.kernels import KernelFault
from emulator.library import EmulatedCupy

__all__ = ["EmulatedCupy", "KernelFault"]
