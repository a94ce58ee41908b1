"""A local page for marking control points in a survey's frames."""

import math
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flask import Blueprint, Flask, Response, abort, request
from pydantic import BaseModel, Field, ValidationError

from alleyfix.errors import InputError
from alleyfix.files import InputFile, write_text
from alleyfix.formats.control_points import parse_control_points, read_control_points
from alleyfix.formats.names import NameIndex
from alleyfix.media.photos import decode, to_jpeg
from alleyfix.media.sources import in_name_order, is_video
from alleyfix.media.video import LAST_FRAME_REACH_S, RATE_HZ, duration_s, frame_at
from alleyfix.pages import render

MAX_REQUEST_BYTES = 4 * 2**20


class PageMark(BaseModel):
    frame: int = Field(ge=0)
    column: float
    row: float


class PagePoint(BaseModel):
    name: str
    x: str
    y: str
    z: str
    marks: list[PageMark]


class PageList(BaseModel):
    system: str = ""
    points: list[PagePoint] = []


@dataclass(frozen=True)
class MarkableFrame:
    file: InputFile
    time_s: float | None


class Marking:
    """The frames that a build will sample, and the control-point list that marks them."""

    def __init__(self, sources: Sequence[InputFile], path: Path) -> None:
        self._path, self._files = path, in_name_order(sources)
        self._names = NameIndex([file.label for file in self._files])
        self._backed_up = False
        frames = set[MarkableFrame]()
        for file in self._files:
            ticks = (
                range(max(1, math.ceil((duration_s(file) - LAST_FRAME_REACH_S) * RATE_HZ))) if is_video(file) else None
            )
            frames |= {MarkableFrame(file, tick / RATE_HZ) for tick in ticks} if ticks else {MarkableFrame(file, None)}
        frames |= {frame for marks in self._stored()[1] for frame, _ in marks}
        order = {file: number for number, file in enumerate(self._files)}
        self.frames = sorted(frames, key=lambda frame: (order[frame.file], frame.time_s or 0))

    def _stored(self) -> tuple[PageList, list[list[tuple[MarkableFrame, tuple[float, float]]]]]:
        if not self._path.exists():
            return PageList(), []
        listed = read_control_points(InputFile.at(self._path))
        points, marks = [], []
        for point in listed.points:
            points.append(PagePoint(name=point.name, **dict(zip("xyz", point.typed, strict=True)), marks=[]))
            marks.append(
                [
                    (MarkableFrame(mark.source(self._files, self._names), mark.time_s), mark.pixel)
                    for mark in point.marks
                ]
            )
        return PageList(system=listed.system, points=points), marks

    def load(self) -> PageList:
        listed, marks = self._stored()
        for point, own in zip(listed.points, marks, strict=True):
            point.marks = [
                PageMark(frame=self.frames.index(frame), column=column, row=row) for frame, (column, row) in own
            ]
        return listed

    def name_of(self, frame: MarkableFrame) -> str:
        shared = len({file.name.casefold() for file in self._files}) < len(self._files)
        return (frame.file.label if shared else frame.file.name) + ("" if frame.time_s is None else f"@{frame.time_s}")

    def save(self, listed: PageList) -> None:
        """Only a list that a build can read is written."""
        lines = [" ".join(listed.system.split())]
        if not lines[0]:
            raise InputError("name the coordinate system, such as EPSG:4547")
        for point in listed.points:
            name, numbers = "_".join(point.name.replace("#", " ").split()), [point.x, point.y, point.z.strip() or "NaN"]
            if not name or any(len(number.split()) != 1 for number in numbers):
                raise InputError(f"{name or 'a point'} needs a name, and one number each for x and y")
            if not point.marks or any(mark.frame >= len(self.frames) for mark in point.marks):
                raise InputError(f"{name} has no mark; click it in a frame, or delete it")
            typed = " ".join(number.strip() for number in numbers)
            rows = [
                f"{typed} {mark.column:.1f} {mark.row:.1f} {self.name_of(self.frames[mark.frame])} {name}"
                for mark in point.marks
            ]
            parse_control_points("\n".join([lines[0], *rows]), name, numbered=False)
            lines += rows
        text = "\n".join(lines) + "\n"
        if len(parse_control_points(text, self._path.name).points) < len(listed.points):
            raise InputError("two of the points have the same coordinates")
        if self._path.exists() and not self._backed_up:  # It may hold comments and columns that the page does not keep.
            shutil.copyfile(self._path, self._path.with_name(self._path.name + ".bak"))
        self._backed_up = True
        write_text(self._path, text)


def marking_app(marking: Marking) -> tuple[Flask, str]:
    """The app and its secret path, which keeps other users and other sites' scripts from the imagery and the file."""
    pages, home = Blueprint("marking", __name__), f"/{secrets.token_urlsafe(16)}/"

    @pages.get("")
    def page() -> str:
        names = [marking.name_of(frame) for frame in marking.frames]
        return render("alleyfix_ingest", "marking.html", frames=names, listed=marking.load().model_dump())

    @pages.get("frames/<int:number>")
    def picture(number: int) -> Response:
        frame = marking.frames[number] if number < len(marking.frames) else abort(404)
        pixels = (
            decode(frame.file.path, frame.file.label) if frame.time_s is None else frame_at(frame.file, frame.time_s)
        )
        return Response(to_jpeg(pixels), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    @pages.put("list")
    def save() -> str:
        marking.save(PageList.model_validate(request.get_json()))
        return "Saved"

    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.register_blueprint(pages, url_prefix=home)
    for kind in (InputError, ValidationError, OSError):
        app.register_error_handler(kind, lambda error: Response(str(error), 400, mimetype="text/plain"))
    return app, home
