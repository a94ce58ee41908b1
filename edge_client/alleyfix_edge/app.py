"""The main screen."""

import locale
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kivy.app import App
from kivy.clock import Clock
from kivy.core.window import Window
from kivy.graphics.texture import Texture
from kivy.metrics import dp
from kivy.uix.image import Image

from alleyfix_edge.frames import Capture
from alleyfix_edge.plan_view import PlanView
from alleyfix_edge.recorder import Recorder
from alleyfix_edge.session import Session
from alleyfix_edge.sheets import SearchSheet, open_settings
from alleyfix_edge.speech import Announcer, speak
from alleyfix_edge.widgets import DARK, TOUCH_DP, WHITE, backed, box, button, label
from alleyfix_edge.words import Words

# Dark enough for white text in sunlight. Green and amber are kept for a position that is current.
COLOURS = {
    "fixed": (0, 0.45, 0.15),
    "coasting": (0.65, 0.38, 0),
    "ambiguous": (0.45, 0.2, 0.6),
    "lost": (0.72, 0.1, 0.1),
    "waiting": (0.35, 0.35, 0.38),
    "offline": (0, 0, 0),
}
ARROWS = {"left": "←", "right": "→", "ahead": "↑", "back": "↓", "arrived": "◎"}
ACTIVE = (0, 0.3, 0.9, 1)


class AlleyfixApp(App):  # type: ignore[misc]
    title, use_kivy_settings = "Alleyfix", False

    def __init__(self, source: Iterable[Capture], overrides: dict[str, str]) -> None:
        super().__init__()
        self._source, self._overrides = source, overrides
        self._announcer, self._notice = Announcer(), ""
        self._shown: Capture | None = None
        self.search: SearchSheet | None = None

    def get_application_config(self) -> str:
        return str(Path(self.user_data_dir) / "settings.ini")

    def build_config(self, config: Any) -> None:
        language = "zh" if (locale.getlocale()[0] or "").lower().startswith(("zh", "chinese")) else "en"
        config.setdefaults("app", {"server": "127.0.0.1:50051", "site": "", "name": "", "language": language})

    def build(self) -> Any:
        self._settings = dict(self.config.items("app", raw=True)) | self._overrides
        self.words = Words(self._settings["language"])
        self.session = Session(self._source, self._settings["server"], self._settings["site"])
        Window.clearcolor = WHITE
        self.state, self.age = label(36, color=WHITE, bold=True), label(20, color=WHITE, size_hint_y=0.6)
        self.banner = box(self.state, self.age, orientation="vertical", size_hint_y=None, height=dp(96), padding=dp(4))
        self._banner_colour = backed(self.banner)
        self.camera = Image(fit_mode="cover", size_hint_x=0.55, color=DARK)
        self.arrow, self.turn, self.landmark = label(56, bold=True), label(25, bold=True), label(19, size_hint_y=0.8)
        self.plan, self.goal = PlanView(), label(19, size_hint_y=None, height=dp(36), shorten=True)
        self.advice = label(21, bold=True, size_hint_y=None, height=dp(60), color=(*COLOURS["lost"], 1))
        actions = {
            "where": self._open_search,
            "share": self._toggle_sharing,
            "record": self._toggle_recording,
            "settings": self._open_settings,
        }
        self.buttons = {name: button("", action) for name, action in actions.items()}
        guidance = box(self.arrow, self.turn, self.landmark, orientation="vertical")
        return box(
            self.banner,
            box(self.camera, guidance, size_hint_y=None, height=dp(200)),
            self.goal,
            self.plan,
            self.advice,
            box(*self.buttons.values(), size_hint_y=None, height=dp(TOUCH_DP), spacing=dp(3)),
            orientation="vertical",
        )

    def on_start(self) -> None:
        self.session.start()
        Clock.schedule_interval(self.refresh, 0.1)

    def on_stop(self) -> None:
        self.session.stop()

    def _open_search(self) -> None:
        self.search = SearchSheet(self.session, self.words)

    def _open_settings(self) -> None:
        open_settings(self._settings, self.words, self._apply)

    def offer(self, link: str) -> None:
        """A link from a QR code or a message. Anyone can send one, so the user sees its address and confirms it."""
        Clock.schedule_once(lambda _: open_settings(self._settings | {"server": link}, self.words, self._apply))

    def _apply(self, settings: dict[str, str]) -> None:
        self._settings, self.words.language = settings, settings["language"]
        self.session.server, self.session.site = settings["server"], settings["site"]
        self.session.share_as = self.session.share_as and self._name
        for key, value in settings.items():
            self.config.set("app", key, value.replace("%", "％"))  # The settings file gives % a meaning.
        self.config.write()
        Path(self.config.filename).chmod(0o600)  # A join link holds a token.

    @property
    def _name(self) -> str:
        return self._settings["name"] or self.words("handset")

    def _toggle_sharing(self) -> None:
        self.session.share_as = "" if self.session.share_as else self._name

    def _toggle_recording(self) -> None:
        recorder, self.session.recorder = self.session.recorder, None
        try:
            if recorder:
                self._notice = self.words("saved", name=recorder.path.name)
            else:
                self._notice, self.session.recorder = "", Recorder(Path(self.user_data_dir) / "recordings")
        except OSError as error:
            self._notice = str(error)
        Clock.schedule_once(lambda _: setattr(self, "_notice", ""), 6)

    def refresh(self, _: float = 0) -> None:
        session, walker, words = self.session, self.session.walker, self.words
        status, located, latest = walker.status, walker.located, walker.latest
        self._banner_colour.rgb, self.state.text = COLOURS[status], words(status)
        if located:
            self.age.text = words(
                "age" if walker.is_located else "last", radius_m=located.fix.radius_m, age_s=located.age_s
            )
        else:
            self.age.text = words("never")
        self.advice.text = (
            (session.camera_trouble and words("camera", name=session.camera_trouble))
            or walker.trouble
            or (words("busy") if walker.busy and status == "waiting" else "")
            or (words(latest.fix.advice) if latest and status != "waiting" else "")
            or (words("closed") if walker.guide and walker.guide.route.enters_closed else "")
            or self._notice
        )
        for name, on_name, is_on in (("share", "sharing", session.share_as), ("record", "recording", session.recorder)):
            self.buttons[name].text, self.buttons[name].background_color = (
                (words(on_name), ACTIVE) if is_on else (words(name), DARK)
            )
        for name in ("where", "settings"):
            self.buttons[name].text = words(name)
        self._show_guidance()
        self._show_camera()
        self.plan.show(walker, COLOURS[status])

    def _show_guidance(self) -> None:
        walker, words = self.session.walker, self.words
        destination, step = walker.destination, walker.step
        self.goal.text = words("sent" if walker.dispatched else "to", name=destination.name) if destination else ""
        if destination and step and walker.is_located:
            self.arrow.text, (self.turn.text, self.landmark.text) = ARROWS.get(step.action, ""), words.instruction(step)
            if announcement := self._announcer.announcement(walker.guide, step, words):
                speak(announcement)
        else:  # A distance to the next turn would be an old position, shown as current.
            key = (
                "choose"
                if not destination
                else "no route"
                if walker.no_route
                else "paused"
                if walker.guide
                else "waiting"
            )
            self.arrow.text, self.turn.text, self.landmark.text = "", words(key), ""

    def _show_camera(self) -> None:
        if (capture := self.session.picker.latest) and capture is not self._shown:
            self._shown, picture = (
                capture,
                capture.picture.reduce(max(1, max(capture.picture.size) // 320)).convert("RGBA"),
            )
            texture = Texture.create(size=picture.size, colorfmt="rgba")
            texture.blit_buffer(picture.tobytes(), colorfmt="rgba")
            texture.flip_vertical()
            self.camera.texture, self.camera.color = texture, WHITE
