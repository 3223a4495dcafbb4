"""Rendering of line panels to PNG with Pillow, in a tenth of the time of a Matplotlib figure."""

import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from sparsight.report.figures.line_panels import (
    FIGURE_DPI,
    FIGURE_SIZE_INCHES,
    PANEL_BOXES,
    LinePanel,
)

_FONT_SIZE_PX = 14
_TICK_LENGTH_PX = 5
_GAP_PX = 4


def write_panel_image(panels: Sequence[LinePanel], path: Path) -> None:
    """Write an upper and a lower panel as one greyscale PNG.

    Parameters
    ----------
    panels : sequence of LinePanel
        From `build_before_after_panels`.
    path : Path
        The file to write.
    """
    width, height = (FIGURE_DPI * inches for inches in FIGURE_SIZE_INCHES)
    canvas = Image.new("L", (width, height), 255)
    for panel, (x, y, box_width, box_height) in zip(panels, PANEL_BOXES, strict=True):
        left, right = round(x * width), round((x + box_width) * width)
        top, bottom = round((1 - y - box_height) * height), round((1 - y) * height)
        _draw_panel(canvas, panel, left, top, right, bottom)
    metadata = PngInfo()
    metadata.add_text("Software", "sparsight")
    # A palette skips the search for row filters, and run-length coding that for repeated strings.
    # On radar noise, both cost more time than their gain in size is worth.
    canvas.convert("P").save(
        path, "PNG", pnginfo=metadata, compress_level=1, compress_type=zlib.Z_RLE
    )


def _draw_panel(
    canvas: Image.Image, panel: LinePanel, left: int, top: int, right: int, bottom: int
) -> None:
    image = Image.fromarray(panel.grey_levels)
    canvas.paste(image.resize((right - left, bottom - top), Image.Resampling.BILINEAR), (left, top))
    draw, offset = ImageDraw.Draw(canvas), _TICK_LENGTH_PX + _GAP_PX
    draw.rectangle((left - 1, top - 1, right, bottom), outline=0)
    _paste_text(canvas, _render_text(panel.title), (left + right) / 2, top - offset, 0.5, 1)

    first, last = panel.left_right
    for value, text in _list_ticks(first, last):
        x = left + (value - first) / (last - first) * (right - left)
        draw.line((x, bottom, x, bottom + _TICK_LENGTH_PX), 0)
        _paste_text(canvas, _render_text(text), x, bottom + offset, 0.5, 0)
    label_top = bottom + offset + _FONT_SIZE_PX + _GAP_PX
    _paste_text(canvas, _render_text(panel.x_label), (left + right) / 2, label_top, 0.5, 0)

    last, first = panel.bottom_top
    vertical_axes = [(left - 1, -1, panel.y_label, _list_ticks(first, last))]
    if panel.depth_axis is not None:
        vertical_axes.append((right, 1, panel.depth_axis.label, panel.depth_axis.ticks))
    for edge, direction, label, ticks in vertical_axes:
        anchor, text_width = (1 - direction) / 2, 0
        for value, text in ticks:
            y, mask = top + (value - first) / (last - first) * (bottom - top), _render_text(text)
            draw.line((edge, y, edge + direction * _TICK_LENGTH_PX, y), 0)
            _paste_text(canvas, mask, edge + direction * offset, y, anchor, 0.5)
            text_width = max(text_width, mask.width)
        label_x = edge + direction * (offset + text_width + 2 * _GAP_PX)
        mask = _render_text(label).transpose(Image.Transpose.ROTATE_90)
        _paste_text(canvas, mask, label_x, (top + bottom) / 2, anchor, 0.5)


def _list_ticks(first: float, last: float) -> list[tuple[float, str]]:
    low, high = sorted((first, last))
    values = MaxNLocator(9, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    return [(value, f"{value:z.8g}") for value in values if low <= value <= high]


def _paste_text(
    canvas: Image.Image, mask: Image.Image, x: float, y: float, anchor_x: float, anchor_y: float
) -> None:
    """Paste text so that the point at the anchor fractions of its size is at (`x`, `y`)."""
    canvas.paste(0, (round(x - anchor_x * mask.width), round(y - anchor_y * mask.height)), mask)


@lru_cache(maxsize=512)
def _render_text(text: str) -> Image.Image:
    """Render text to a tightly cropped mask. The lines of a survey share most of their labels."""
    font = _load_font()
    box = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), text, font)
    mask = Image.new("L", (int(box[2]) + 1, int(box[3]) + 1))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font, align="center")
    return mask.crop(mask.getbbox())


@cache
def _load_font() -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.truetype(path, _FONT_SIZE_PX)
