"""kernels/panels.cu: cuBLAS's two products on panels of rows in global memory, for any shape."""

from typing import ClassVar, Self

from softmeans.backends.cuda.card import Card
from softmeans.backends.cuda.families import base
from softmeans.backends.cuda.families.base import WARP, WARPS, Launch, Plan, Shape, round_up


class PanelsPlan(Plan):
    family = "panels"
    files: ClassVar[tuple[str, ...]] = ("stages.cuh", "panels.cu")
    per_pair = 1  # numbers that a panel holds for each row and centre

    @property
    def reads_transposed(self) -> bool:
        return not self.expanded  # cuBLAS takes the centres as they lie

    @classmethod
    def of(cls, shape: Shape) -> Self:
        x_stride = shape.width + (shape.width if shape.missing else 4)
        constants = {"LANES": WARP, "X_STRIDE": x_stride, "RESIDENT": 8 // shape.itemsize}
        return cls(shape, constants, round_up(shape.n_centers, 4), x_stride, shape.width)

    def launch(self, n_rows: int, card: Card) -> Launch:
        """A panel is a power of two of rows, which keeps cuBLAS's own tiles full."""
        products = base.ceil_div(self.padded * self.table_width, base.SHORT_RUN)
        row_bytes = (
            self.table_width + self.per_pair * self.padded + 1 + products
        ) * self.shape.itemsize
        panel_rows = 1 << (max(WARPS, card.work_bytes // row_bytes).bit_length() - 1)
        batch_rows = min(base.SHORT_RUN, panel_rows, round_up(n_rows, WARPS))
        wave_rows = min(panel_rows, round_up(n_rows, batch_rows))
        return Launch(min(6 * card.multiprocessors, wave_rows // WARPS), batch_rows, wave_rows)


class ListsPlan(PanelsPlan):
    """kernels/lists.cu. One build serves every m, since a row has only a few memberships."""

    family, files = "lists", (*PanelsPlan.files, "lists.cu")
    per_pair, compiles_power = 2, False
