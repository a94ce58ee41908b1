"""Lay out a synthetic urban village and render it. World axes: x east, y north, z up, in metres."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, count, product

import cv2
import moderngl
import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

import facades

Vector = NDArray[np.float64]
Junction = tuple[int, int]

UP = np.array([0.0, 0.0, 1.0])
STYLES = 5
LIGHT_MAP_M = 400
WALKWAY_M = 3.3  # Its height above the alley.

VERTEX = """#version 330
uniform mat4 clip_from_world; in vec3 position; in vec2 uv; out vec2 at; out vec3 world;
void main() { at = uv; world = position; gl_Position = clip_from_world * vec4(position, 1); }"""
FRAGMENT = f"""#version 330
uniform sampler2D paint, light; in vec2 at; in vec3 world; out vec3 colour;
void main() {{
    vec3 lit = textureLod(light, world.xy / {LIGHT_MAP_M}.0 + 0.5, 0).rgb;
    colour = texture(paint, at, -1.0).rgb * lit * (1.0 + 0.05 * world.z);
}}"""


@dataclass
class Surface:
    quads: list[Vector]  # four corners each, clockwise from the picture's top left
    paint: Callable[[], facades.Pixels]


@dataclass
class Wall:
    """Seen from its alley, a wall runs left to right from `start`, along the unit vector `along`."""

    start: Vector
    along: Vector
    length: float
    style: int
    identity: int
    plan: facades.Plan

    @property
    def middle(self) -> Vector:
        return self.start + self.length / 2 * self.along


def unit(vector: Vector) -> Vector:
    return vector / np.linalg.norm(vector)


def panel(foot: Vector, across: Vector, height: float) -> Vector:
    return np.array([foot + height * UP, foot + across + height * UP, foot + across, foot])


def box(foot: Vector, across: Vector, out: Vector, height: float) -> list[Vector]:
    base = np.array([foot, foot + across, foot + across + out, foot + out])
    sides = [panel(base[k], base[(k + 1) % 4] - base[k], height) for k in range(4)]
    return [*sides, base, base + height * UP]


class Village:
    """A jittered grid of alleys. Junctions (0..columns, 0..rows) get surveyed; the next column never does.

    A rough one has a walkway over the alley from (0, 0) to (1, 0), and stalls and hoardings that come and go.
    """

    def __init__(self, seed: int, columns: int, rows: int, rough: bool = False) -> None:
        self.seed, self.columns, self.rows, self.rough = seed, columns, rows, rough
        rng = default_rng([10, seed])
        turn = rng.uniform(0, 2 * np.pi)
        axes = np.array([[np.cos(turn), np.sin(turn), 0], [-np.sin(turn), np.cos(turn), 0]])
        self.junctions: dict[Junction, Vector] = {
            (i, j): (np.array([16.0 * i, 13.0 * j]) + rng.uniform(-1.5, 1.5, 2)) @ axes
            for i in range(-1, columns + 3)
            for j in range(-1, rows + 2)
        }
        corners = [(0, 0), (columns, rows), (columns, 0), (0, rows), (columns // 2, rows // 2)]
        self.walls = list(self.lay_out_walls())
        self.targets: list[tuple[Vector, Vector]] = []  # centre, and the unit vector along its wall
        for corner in dict.fromkeys(corners):
            wall = min(self.walls, key=lambda wall: float(np.linalg.norm(wall.start - self.junctions[corner])))
            foot = wall.start + 0.32 * wall.along + 0.02 * np.cross(wall.along, UP)
            self.targets.append((foot + rng.uniform(0.9, 2.2) * UP, wall.along))
        if rough:
            self.walls += self.upper_walls()

    @cached_property
    def way_down(self) -> list[Vector]:
        """Along the walkway, down its stairs on one side of the next alley, and back beside them towards (0, 0)."""
        start, top = self.junctions[0, 0], WALKWAY_M * UP
        ahead, back = (unit(self.junctions[i, 0] - start) for i in (1, -1))
        side = 0.6 * np.cross(back, UP)
        upper = [self.junctions[1, 0] - 2 * ahead + top, start + top, start + 2.2 * back + side + top]
        return [*upper, *(start + far * back + way * side for far, way in ((8, 1), (9.6, 1), (9.6, -1), (2.2, -1)))]

    def upper_walls(self) -> list[Wall]:
        """The walkway's two sides, which have doors and shops of their own."""
        middle, walls = (self.junctions[0, 0] + self.junctions[1, 0]) / 2, []
        for number, wall in enumerate(sorted(self.walls, key=lambda wall: np.linalg.norm(wall.middle - middle))[:2]):
            identity, start = 1000 * self.seed + 998 + number, wall.start + 0.01 * np.cross(wall.along, UP)
            plan = facades.plan(wall.length, wall.style, identity, 41, 13 + number)
            walls.append(replace(wall, start=start + WALKWAY_M * UP, identity=identity, plan=plan))
        return walls

    def walkway(self) -> Surface:
        far, start, top, foot = self.way_down[:4]

        def slab(first: Vector, last: Vector, width: float) -> list[Vector]:
            across = width * np.cross(unit(last - first), UP)
            return box(first - across / 2 - 0.15 * UP, last - first, across, 0.15)

        treads = [slab(at, at + (foot - top) * [1, 1, 0] / 18, 0.9) for at in np.linspace(top, foot, 18, False)]
        quads = chain(slab(start, far + 2 * unit(far - start), 2.3), slab(start - 0.002 * UP, top, 1.4), *treads)
        return Surface(list(quads), partial(facades.plain, (135, 130, 122), 6, self.seed))

    def lay_out_walls(self) -> Iterator[Wall]:
        rng, styles = default_rng([11, self.seed]), default_rng([12, self.seed])
        identities = count(1000 * self.seed)
        for i in range(-1, self.columns + 2):
            for j in range(-1, self.rows + 1):
                cell = np.array([self.junctions[k] for k in ((i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1))])
                inward = cell.mean(0) - cell
                block = cell + inward / np.linalg.norm(inward, axis=1, keepdims=True) * rng.uniform(1.7, 2.3, (4, 1))
                addresses = ((j + 2, 12 * i + 13), (i + 22, 12 * j + 13), (j + 3, 12 * i + 14), (i + 21, 12 * j + 14))
                for k, (lane, first_door) in enumerate(addresses):
                    across = block[(k + 1) % 4] - block[k]
                    length = float(np.linalg.norm(across))
                    style, identity = 1000 * self.seed + int(styles.integers(STYLES)), next(identities)
                    plan = facades.plan(length, style, identity, lane, first_door)
                    yield Wall(block[k], across / length, length, style, identity, plan)

    def surfaces(self, later: bool) -> Iterator[Surface]:
        for wall in self.walls:
            paint = partial(facades.facade, wall.length, wall.plan, wall.identity, later, 0.5 if self.rough else 0.25)
            yield Surface([panel(wall.start, wall.length * wall.along, facades.WALL_HEIGHT_M)], paint)
            yield from props(wall, later)
            if self.rough and np.linalg.norm(wall.middle - self.way_down[3]) > 4:  # The stairs leave no room.
                yield from clutter(wall, 1000 * self.seed, later)
        if self.rough:
            yield self.walkway()
        for centre, along in self.targets:
            yield Surface([panel(centre - 0.15 * (along + UP), 0.3 * along, 0.3)], facades.target)
        for (i, j), corner in self.junctions.items():
            if (i + 1, j + 1) in self.junctions:
                slab = np.array([corner, *(self.junctions[k] for k in ((i + 1, j), (i + 1, j + 1), (i, j + 1)))])
                yield Surface([slab], partial(facades.plain, (112, 110, 104), 8, 1000 * self.seed + 30 * i + j + 99))

    def light_map(self, night: bool) -> NDArray[np.float32]:
        rng = default_rng([13, self.seed, int(night)])
        size = 2 * LIGHT_MAP_M
        patches = cv2.resize(
            rng.random((size // 10, size // 10), np.float32), (size, size), interpolation=cv2.INTER_CUBIC
        )
        patches = patches.clip(0, 1)[..., None]
        light = (0.12 + 0.6 * patches**3) * np.array([1.0, 0.85, 0.6]) if night else (0.6 + 0.35 * patches) * np.ones(3)
        return light.astype(np.float32)


def props(wall: Wall, later: bool) -> Iterator[Surface]:
    """Pipes, air conditioners, cables and signs follow the style; parked things change from day to day."""
    start, along, length, out = wall.start, wall.along, wall.length, np.cross(wall.along, UP)
    layout, parked = default_rng([14, wall.style]), default_rng([15, wall.identity, int(later)])

    def spot(rng: Generator, height: float) -> Vector:
        return start + rng.uniform(0.8, min(length, 10) - 1) * along + height * UP

    between_bays = [start + (0.15 + facades.BAY_M * (1 + int(2 * layout.random()))) * along for _ in range(2)]
    pale = [quad for foot in between_bays for quad in box(foot, 0.09 * along, 0.1 * out, 7)]
    pale += [quad for _ in range(2) for quad in box(spot(layout, 3.05), 0.8 * along, 0.35 * out, 0.5)]
    yield Surface(pale, partial(facades.plain, (200, 200, 192)))
    dark = [quad for z in (3.1, 3.25) for quad in box(start + z * UP + 0.2 * out, length * along, 0.03 * out, 0.03)]
    dark += [
        quad for _ in range(3) for quad in box(spot(layout, layout.uniform(3.2, 4.5)), 0.03 * along, 2.6 * out, 0.03)
    ]
    dark += box(spot(parked, 0), 1.2 * along, 0.35 * out, 0.9)
    yield Surface(dark, partial(facades.plain, (45, 45, 50)))
    foot = spot(layout, 2.5)
    faces = [panel(foot, 0.7 * out, 0.5), panel(foot + 0.7 * out + 0.05 * along, -0.7 * out, 0.5)]
    yield Surface(faces, partial(facades.hanging_sign, wall.style, wall.identity))


def clutter(wall: Wall, first_design: int, later: bool) -> Iterator[Surface]:
    """Each day has its own. A village's hoardings share three designs, so one may turn up where another stood."""
    rng, out = default_rng([16, wall.identity, int(later)]), np.cross(wall.along, UP)
    hoarding, stall = (wall.start + rng.uniform(1.2, wall.length - 4.2) * wall.along for _ in range(2))
    if rng.random() < 0.25:
        paint = partial(facades.hoarding, first_design + int(rng.integers(3)))
        yield Surface([panel(hoarding + 0.15 * out, 3.6 * wall.along, 2.4)], paint)
    if rng.random() < 0.35:
        quads = [*box(stall, 1.8 * wall.along, 0.5 * out, 0.95), panel(stall + 0.2 * out, 1.8 * wall.along, 2.0)]
        yield Surface(quads, partial(facades.stall, int(rng.integers(2**31))))


def person(foot: Vector, colour: facades.Colour) -> Surface:
    east, north = np.eye(3)[:2]
    body = box(foot - 0.19 * (east + north), 0.38 * east, 0.38 * north, 1.45)
    head = box(foot - 0.1 * (east + north) + 1.45 * UP, 0.2 * east, 0.2 * north, 0.25)
    return Surface(body + head, partial(facades.plain, colour))


class Renderer:
    """Draws one day's village with headless OpenGL. Camera axes: x right, y down, z forward."""

    def __init__(self, village: Village, later: bool, night: bool) -> None:
        self.village = village
        self.gl = moderngl.create_context(standalone=True, backend="egl")  # type: ignore[arg-type]
        self.gl.enable(moderngl.DEPTH_TEST)
        self.program = self.gl.program(VERTEX, FRAGMENT)
        self.program["light"] = 1
        light = village.light_map(night)
        self.light = self.gl.texture(light.shape[:2], 3, light.tobytes(), dtype="f4")
        self.sky = (0.03, 0.03, 0.06) if night else (0.95, 0.97, 1.0)
        surfaces = list(village.surfaces(later))
        self.centres = np.array([np.mean(surface.quads, axis=(0, 1)) for surface in surfaces])
        corners = [np.vstack(surface.quads) for surface in surfaces]
        self.bounds = np.array([list(product(*zip(each.min(0), each.max(0), strict=True), [1])) for each in corners])
        self.meshes = [self.upload(surface) for surface in surfaces]
        self.screens: dict[tuple[int, int], moderngl.Framebuffer] = {}

    def upload(self, surface: Surface) -> tuple[moderngl.VertexArray, moderngl.Texture, moderngl.Buffer]:
        uv = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        vertices = np.array([np.hstack([quad, uv])[[0, 1, 2, 0, 2, 3]] for quad in surface.quads], "f4")
        pixels = surface.paint()
        texture = self.gl.texture(pixels.shape[1::-1], 3, pixels.tobytes())
        texture.build_mipmaps()
        buffer = self.gl.buffer(vertices.tobytes())
        return self.gl.vertex_array(self.program, buffer, "position", "uv"), texture, buffer

    def view(
        self, eye: Vector, world_from_cam: Vector, size: tuple[int, int], focal: float, people: list[Surface]
    ) -> facades.Pixels:
        if size not in self.screens:
            self.screens[size] = self.gl.simple_framebuffer(size)
        screen = self.screens[size]
        screen.use()
        screen.clear(*self.sky)
        cam_from_world = np.eye(4)
        cam_from_world[:3] = np.column_stack([world_from_cam.T, -world_from_cam.T @ eye])
        clip_from_cam = np.array(
            [[2 * focal / size[0], 0, 0, 0], [0, 2 * focal / size[1], 0, 0], [0, 0, 1.001, -0.1], [0, 0, 1, 0]]
        )
        self.program["clip_from_world"] = tuple((clip_from_cam @ cam_from_world).T.ravel())
        self.light.use(1)
        passing = [self.upload(surface) for surface in people]
        nearest_first = np.argsort(np.linalg.norm(self.centres - eye, axis=1))
        x, y, _, depth = np.moveaxis(self.bounds @ (clip_from_cam @ cam_from_world).T, -1, 0)
        in_view = (np.stack([x, -x, y, -y]) < depth).any(-1).all(0)
        for mesh, texture, _ in passing + [self.meshes[k] for k in nearest_first if in_view[k]]:
            texture.use(0)
            mesh.render()
        pixels = np.frombuffer(screen.read(), np.uint8).reshape(size[1], size[0], 3)
        for parts in passing:
            for part in parts:
                part.release()
        return pixels
