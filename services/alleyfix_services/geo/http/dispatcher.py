"""The dispatcher's page and the calls behind it. The page works in metres east and north of the map's origin."""

import secrets
import time

import numpy as np
from flask import Blueprint, request
from pydantic import BaseModel, Field

from alleyfix.earth.geodesy import LatLon
from alleyfix.fixes import MapRef
from alleyfix.media.sources import WalkFrame
from alleyfix.navigation.operations import MAX_NAME_CHARS
from alleyfix.pages import render
from alleyfix.rpc.http import json_body
from alleyfix_services.geo.dispatch.live import Order
from alleyfix_services.geo.hub import Hub, frame_pixels
from alleyfix_services.geo.walks.walk import Walk

Json = dict[str, object]


class Spot(BaseModel):
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)
    name: str = Field("", max_length=MAX_NAME_CHARS)


def dispatcher_page(hub: Hub) -> Blueprint:
    """Whatever changes anything is a PUT or a DELETE, which no other site's page can make a browser send."""
    page = Blueprint("dispatcher", __name__)

    def current() -> MapRef:
        return hub.catalog.resolve(MapRef(request.args.get("site", "")))[0]

    def drawn(ref: MapRef, place: LatLon) -> Json:
        east_m, north_m, _ = hub.site(ref).version.origin.local([place.lat, place.lon, np.nan]).round(2).tolist()
        return {**vars(place), "east_m": east_m, "north_m": north_m}

    @page.get("/")
    def home() -> str:
        sites = hub.catalog.sites()
        ref, _ = hub.catalog.resolve(MapRef(request.args.get("site") or next(iter(sites), "")))
        site = hub.site(ref)
        alleys_m = site.places_m[site.drawn_edges] if len(site.drawn_edges) else site.places_m[:, None].repeat(2, 1)
        return render("alleyfix_services", "dispatcher.html", ref=ref, sites=sites, alleys=alleys_m.round(2).tolist())

    @page.get("/api/live")
    def live() -> Json:
        ref, now_s, handsets = current(), time.time(), []
        for each in hub.live(ref).handsets():
            order = hub.live(ref).order(each.id)
            handsets.append(
                {
                    **each.model_dump(include={"id", "name", "state", "heading_deg", "radius_m"}),
                    "silent_s": now_s - each.heard_s,
                    "age_s": each.located_s and now_s - each.located_s,
                    "at": each.position and drawn(ref, each.position),
                    "destination": order and {"name": order.name, **drawn(ref, order.place)},
                }
            )
        closures = [
            {"id": each.id, "points": [drawn(ref, point) for point in each.points]}
            for each in hub.operations(ref).closures()
        ]
        return {"version": ref.version, "handsets": handsets, "closures": closures}

    @page.get("/api/places")
    def places() -> list[Json]:
        ref = current()
        return [{"name": each.name, **drawn(ref, each.place)} for each in hub.find(ref, request.args.get("text", ""))]

    @page.get("/api/spot")
    def spot() -> Json:
        ref = current()
        local_m = np.nan_to_num([request.args.get(axis, 0.0, float) for axis in ("east_m", "north_m", "up_m")]).clip(
            -1e5, 1e5
        )
        place = hub.site(ref).version.origin.place(local_m)
        return {"name": "A point on the plan", **drawn(ref, place)}

    @page.put("/api/handsets/<handset>/destination")
    def send(handset: str) -> Json:
        ref, wanted = current(), json_body(Spot)
        place = LatLon(wanted.lat, wanted.lon)
        hub.router(ref).route(place, place)  # Refuses a place that no alley is near.
        hub.live(ref).send(handset, Order(id=secrets.token_hex(6), name=wanted.name, place=place))
        return {}

    @page.put("/api/closures")
    def close() -> Json:
        ref, wanted = current(), json_body(Spot)
        hub.operations(ref).close(hub.router(ref).alley_at(LatLon(wanted.lat, wanted.lon)))
        return {}

    @page.delete("/api/closures/<closure>")
    def reopen(closure: str) -> Json:
        hub.operations(current()).reopen(closure)
        return {}

    @page.put("/api/photo")
    def photo() -> Json:
        ref = current()
        image = request.get_data()
        fix = hub.in_turn(lambda: Walk(hub, ref).step(WalkFrame(frame_pixels(image))))
        # A lost frame's guesses are mostly wrong, and on a plan they would look like answers.
        shown = fix.candidates[:1] if fix.position else fix.candidates if fix.state == "ambiguous" else ()
        return {
            "state": fix.state,
            "radius_m": fix.radius_m,
            "heading_deg": fix.heading_deg,
            "places": [drawn(ref, at) for at in shown],
        }

    return page
