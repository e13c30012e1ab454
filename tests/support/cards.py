"""The limits of some cards, from NVIDIA's tables of compute capabilities, by architecture."""

from softmeans.backends.cuda.plan import Card

CARDS = {
    75: Card("T4", 40, 64 << 10, 64 << 10, 16 << 30),
    80: Card("A100", 108, 163 << 10, 164 << 10, 40 << 30),
    89: Card("RTX 4060", 24, 99 << 10, 100 << 10, 8 << 30),
    90: Card("H100", 132, 227 << 10, 228 << 10, 80 << 30),
    100: Card("B200", 148, 227 << 10, 228 << 10, 180 << 30),
}
