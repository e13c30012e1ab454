"""The limits of some cards, from NVIDIA's tables of compute capabilities, by architecture."""

from softmeans.backends.cuda.card import Card

CARDS = {
    75: Card("T4", (7, 5), 40, 64 << 10, 64 << 10, 16 << 30, 1.59e9, 320e9, 32),
    80: Card("A100", (8, 0), 108, 163 << 10, 164 << 10, 40 << 30, 1.41e9, 1555e9, 2),
    89: Card("RTX 4060", (8, 9), 24, 99 << 10, 100 << 10, 8 << 30, 2.46e9, 272e9, 64),
    90: Card("H100", (9, 0), 132, 227 << 10, 228 << 10, 80 << 30, 1.98e9, 3350e9, 2),
    100: Card("B200", (10, 0), 148, 227 << 10, 228 << 10, 180 << 30, 1.965e9, 7700e9, 2),
}
