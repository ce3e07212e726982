"""TensorFlow's resizes as a layer."""

import operator

from torch import Tensor, nn

from .._resize import resize, resize_bilinear, resize_nearest_neighbor
from .._sizes import Size


class Resize(nn.Module):
    """Resizes NCHW images as `resize` does, to its own `size` or to one given with each call.

    `half_pixel_centers=None` means "unless `align_corners`". The other coordinate rules exist only
    for "nearest" and "bilinear" without `antialias`.
    """

    size: list[int] | None

    def __init__(
        self,
        size: list[int] | tuple[int, int] | None = None,
        method: str = "bilinear",
        *,
        antialias: bool = False,
        align_corners: bool = False,
        half_pixel_centers: bool | None = None,
    ) -> None:
        super().__init__()
        self.size = None if size is None else [operator.index(side) for side in size]
        self.method, self.antialias, self.align_corners = method, antialias, align_corners
        self.half_pixel_centers = (
            not align_corners if half_pixel_centers is None else half_pixel_centers
        )
        if align_corners and self.half_pixel_centers:
            raise ValueError(
                "Resize: at most one of align_corners and half_pixel_centers may be set, got both"
            )
        if not self.half_pixel_centers and (antialias or method not in ("nearest", "bilinear")):
            raise ValueError(
                "Resize: align_corners and half_pixel_centers=False need the method nearest or "
                f"bilinear without antialias, got {method!r} with antialias={antialias}"
            )

    def forward(self, input: Tensor, size: Size | None = None) -> Tensor:
        own = self.size
        if size is not None:
            return self._resize(input, size)
        if own is None:
            raise ValueError("Resize: size must be given to the layer or to its call, got neither")
        return self._resize(input, own)

    def _resize(self, input: Tensor, size: Size) -> Tensor:
        if self.half_pixel_centers:
            return resize(input, size, self.method, self.antialias)
        if self.method == "nearest":
            return resize_nearest_neighbor(input, size, self.align_corners)
        return resize_bilinear(input, size, self.align_corners)

    def extra_repr(self) -> str:
        flags = [
            name
            for name in ("antialias", "align_corners", "half_pixel_centers")
            if getattr(self, name)
        ]
        return ", ".join(
            [f"size={self.size}", f"method={self.method!r}", *(f"{name}=True" for name in flags)]
        )
