"""Kernels in which each row sees a few centres: those on a list, or its nearest ones.

Here a vector's lanes are features or centres, and not rows as in the tile kernel, because
neighbouring rows see different centres.
"""
