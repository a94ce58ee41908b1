"""Paint the walls and props of a synthetic urban village.

Walls draw their layout from a few shared styles, so distant alleys look alike and differ only in
their text and stains: the aliasing that defeats single-image retrieval in real urban villages.
"""

from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Pixels = NDArray[np.uint8]
Colour = tuple[int, int, int]

PX_PER_M = 128
WALL_HEIGHT_M = 7.0
BAY_M = 2.9
FONT = "NotoSansCJK-Bold.ttc"  # Debian: fonts-noto-cjk
TILES = [(205, 200, 188), (190, 165, 150), (170, 175, 172), (200, 190, 160)]
BOARDS = [(175, 30, 30), (215, 175, 40), (30, 80, 150), (30, 115, 70)]
OWNERS = "陈李张黄何梁林周吴郑潘董池罗许冯"
TRADES = ["便利店", "理发", "快餐", "手机维修", "五金", "水果", "药房", "公寓", "洗衣", "肠粉"]
NOTICES = ["房屋出租", "单间招租", "宽带安装", "疏通管道", "高价回收", "搬家拉货"]


@cache
def font(size_px: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT, size_px, index=2)


def weather(image: Image.Image, rng: Generator, strength: float) -> Pixels:
    """Add stains at several scales."""
    width, height = image.size
    shade = np.ones((height, width), np.float32)
    for cell, weight in ((160, 1.0), (48, 0.7), (14, 0.6), (4, 0.5)):
        grid = rng.standard_normal((height // cell + 2, width // cell + 2), np.float32)
        shade += strength * weight * cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.clip(np.asarray(image) * shade[..., None], 0, 255).astype(np.uint8)


class Canvas:
    """A wall to paint on, in metres from its bottom left corner."""

    def __init__(self, width_m: float, height_m: float, colour: Colour) -> None:
        self.image = Image.new("RGB", (round(width_m * PX_PER_M), round(height_m * PX_PER_M)), colour)
        self.draw = ImageDraw.Draw(self.image)

    def pixel(self, x: float, z: float) -> tuple[float, float]:
        return x * PX_PER_M, self.image.height - z * PX_PER_M

    def rect(self, x: float, z: float, width: float, height: float, colour: Colour) -> None:
        self.draw.rectangle((*self.pixel(x, z + height), *self.pixel(x + width, z)), colour)

    def grille(
        self, x: float, z: float, width: float, height: float, step: tuple[float, float], colour: Colour
    ) -> None:
        for dx in np.arange(0, width, step[0]):
            self.rect(x + dx, z, 0.006, height, colour)
        for dz in np.arange(0, height, step[1]):
            self.rect(x, z + dz, width, 0.006, colour)

    def text(self, x: float, z: float, words: str, size_m: float, colour: Colour) -> None:
        self.draw.text(self.pixel(x, z), words, colour, font(round(size_m * PX_PER_M)), anchor="mm")


def shop_name(rng: Generator) -> str:
    return f"{rng.choice(list(OWNERS))}记{rng.choice(TRADES)}"


def paint_goods(wall: Canvas, x: float, goods: Generator) -> None:
    for _ in range(70):
        red, green, blue = map(int, goods.integers(50, 220, 3))
        wall.rect(x + goods.uniform(0, 2.1), 0.3 + 0.4 * goods.integers(5), 0.16, 0.24, (red, green, blue))


def paint_shop(wall: Canvas, x: float, board: Colour, name: str, goods: Generator, is_open: bool) -> None:
    wall.rect(x, 0, 2.3, 2.4, (40, 36, 32) if is_open else (140, 146, 150))
    if is_open:
        paint_goods(wall, x, goods)
    else:
        wall.grille(x, 0, 2.3, 2.4, (2.29, 0.09), (90, 95, 100))
    wall.rect(x - 0.1, 2.45, 2.5, 0.55, board)
    wall.text(x + 1.15, 2.74, name, 0.36, (245, 240, 225))


def paint_window(wall: Canvas, x: float, z: float) -> None:
    wall.rect(x, z, 1.3, 1.2, (45, 55, 60))
    wall.grille(x, z, 1.31, 1.21, (0.13, 0.4), (175, 178, 180))


def paint_notice(wall: Canvas, x: float, z: float, rng: Generator) -> None:
    wall.rect(x, z, 0.5, 0.36, [(235, 232, 220), (230, 205, 70), (215, 90, 90)][rng.integers(3)])
    wall.text(x + 0.25, z + 0.25, str(rng.choice(NOTICES)), 0.11, (25, 25, 25))
    wall.text(x + 0.25, z + 0.10, str(rng.integers(10**5, 10**6)), 0.11, (25, 25, 25))


class Bay(NamedTuple):
    x_m: float
    kind: Literal["shop", "door", "window"]
    text: str
    board: Colour
    is_open: bool


class Plan(NamedTuple):
    tile: Colour
    bays: list[Bay]


def plan(length_m: float, style: int, identity: int, lane: int, first_door: int) -> Plan:
    """What stands along a wall. Every wall has a door, and no two doors share an address."""
    layout, own = default_rng([1, style]), default_rng([2, identity])
    tile = TILES[layout.integers(len(TILES))]
    starts = np.arange(0.5, length_m - 2.5, BAY_M)
    draws = [(layout.random(), BOARDS[layout.integers(len(BOARDS))], layout.random() < 0.25) for _ in starts]
    has_door = any(0.4 <= draw < 0.7 for draw, _, _ in draws)
    bays = []
    for number, (x, (draw, board, is_open)) in enumerate(zip(starts, draws, strict=True)):
        if 0.4 <= draw < 0.7 or (number == 0 and not has_door):
            bays.append(Bay(x, "door", f"朝阳{lane}巷{first_door + 2 * number}号", board, False))
        elif draw < 0.4:
            bays.append(Bay(x, "shop", shop_name(own), board, is_open))
        else:
            bays.append(Bay(x, "window", "", board, False))
    return Plan(tile, bays)


def facade(length_m: float, layout: Plan, identity: int, later: bool, changed_shutters: float) -> Pixels:
    """One wall. `later` shows it on another day: some shutters and notices have changed."""
    change = default_rng([3, identity])
    red, green, blue = layout.tile
    wall = Canvas(length_m, WALL_HEIGHT_M, layout.tile)
    wall.grille(0, 0, length_m, WALL_HEIGHT_M, (0.24, 0.12), (red - 22, green - 22, blue - 22))
    wall.rect(0, 0, length_m, 0.45, (105, 102, 96))
    for number, (x, kind, text, board, is_open) in enumerate(layout.bays):
        if kind == "shop":
            flipped = later and change.random() < changed_shutters
            paint_shop(wall, x, board, text, default_rng([4, identity, number]), is_open != flipped)
        elif kind == "door":
            wall.rect(x + 0.5, 0, 1.1, 2.15, (95, 100, 105))
            wall.grille(x + 0.6, 1.1, 0.9, 0.9, (0.1, 0.45), (190, 192, 195))
            wall.rect(x + 0.55, 2.2, 1.0, 0.24, (25, 60, 150))
            wall.text(x + 1.05, 2.33, text, 0.14, (240, 240, 240))
        else:
            paint_window(wall, x + 0.4, 1.2)
        for z in (3.5, 5.6):
            paint_window(wall, x + 0.4, z)
    for notice in range(round(length_m / 3)):
        rng = default_rng([5, identity, notice, int(later and change.random() < 0.3)])
        paint_notice(wall, rng.uniform(0.2, length_m - 0.7), rng.uniform(1.0, 1.9), rng)
    return weather(wall.image, default_rng([6, identity]), 0.05)


def hanging_sign(style: int, identity: int) -> Pixels:
    sign = Canvas(0.7, 0.5, BOARDS[style % len(BOARDS)])
    name = shop_name(default_rng([7, identity]))
    sign.text(0.35, 0.36, name[:2], 0.2, (245, 240, 225))
    sign.text(0.35, 0.13, name[2:], 0.16, (245, 240, 225))
    return np.asarray(sign.image)


def hoarding(design: int) -> Pixels:
    """Every print of a design is the same, stains and all."""
    rng = default_rng([9, design])
    board = Canvas(3.6, 2.4, BOARDS[design % len(BOARDS)])
    for _ in range(25):
        red, green, blue = map(int, rng.integers(40, 240, 3))
        board.rect(*rng.uniform((0, 0, 0.1, 0.1), (3.2, 1.0, 0.6, 0.5)), (red, green, blue))
    board.text(1.8, 1.9, "".join(rng.choice(NOTICES, 2)), 0.4, (245, 240, 225))
    return weather(board.image, rng, 0.02)


def stall(seed: int) -> Pixels:
    shelves = Canvas(2.3, 2.4, (95, 70, 50))
    paint_goods(shelves, 0, default_rng(seed))
    return weather(shelves.image, default_rng(seed), 0.05)


def target() -> Pixels:
    """A surveyor's checker target; its centre is the control point."""
    mark = Canvas(0.5, 0.5, (240, 240, 240))
    mark.rect(0, 0, 0.25, 0.25, (15, 15, 15))
    mark.rect(0.25, 0.25, 0.25, 0.25, (15, 15, 15))
    return np.asarray(mark.image)


def plain(colour: Colour, size_m: float = 1.0, seed: int = 0) -> Pixels:
    return weather(Canvas(size_m, size_m, colour).image, default_rng([8, seed]), 0.08)
