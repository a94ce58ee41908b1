"""A frame's evidence about each place: what it looks like, what its signs say, and the phone's hints."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from alleyfix.arrays import Floats, Ints
from alleyfix.earth.geodesy import turn_deg
from alleyfix.fixes import Hints
from alleyfix.localisation.place_filter import Evidence
from alleyfix.localisation.retrieval import Neighbours
from alleyfix.maps.site import Site
from alleyfix.signs import Reading, plain_text


@dataclass(frozen=True)
class EvidenceOptions:
    """Similarities are counted in the map's calibrated spreads above its usual best wrong match."""

    logs_a_spread: float = 1.5  # Chosen on Gardens Point.
    least_log: float = -4.0  # All that one frame can cost a place.
    gps_accuracy_m: float = 20.0  # Between walls, whatever the receiver states.
    compass_sigma_deg: float = 45.0  # Near steel shutters and cables.
    least_hint_log: float = -1.5  # All that a hint can cost a place in one frame.
    min_text_likeness: float = 0.8  # One character in five may be misread.
    most_sign_log: float = 4.0  # All that signs can give a place in one frame.


def _by_signs(site: Site, readings: Sequence[Reading], *, options: EvidenceOptions) -> dict[int, float]:
    """A text counts for the places that can see it, and for more the fewer of the site's signs say it."""
    logs: dict[int, float] = {}
    for text in {plain_text(reading.text) for reading in readings}:
        # A character may be misread, but another number is another door.
        alike = [
            sign
            for known, sign in site.signs_sharing(text)
            if re.findall(r"\d+", known) == re.findall(r"\d+", text)
            and SequenceMatcher(None, known, text).ratio() >= options.min_text_likeness
        ]
        for place in {place for sign in alike for place in site.around(sign.frame)[0].tolist()}:
            rarity = np.log(len(site.places_m) / (len(alike) * len(site.around(place)[0])))
            logs[place] = min(options.most_sign_log, logs.get(place, 0) + max(0.0, rarity))
    return logs


def gps_logs(site: Site, hints: Hints, places_m: Floats, *, options: EvidenceOptions) -> Floats:
    """At most 0. A fix that is far from every one of the places says nothing about any."""
    if hints.gps is None:
        return np.zeros(len(places_m))
    gps_m = site.version.origin.local([hints.gps.lat, hints.gps.lon, np.nan])[:2]
    sigma_m = max(hints.gps_accuracy_m or 0, options.gps_accuracy_m)
    logs = np.maximum(-0.5 * (np.linalg.norm(places_m - gps_m, axis=1) / sigma_m) ** 2, options.least_hint_log)
    return np.asarray(logs - logs.max(initial=options.least_hint_log))


def _spreads(site: Site, neighbours: Neighbours) -> Floats:
    calibration = site.version.calibration
    return (neighbours.similarities - calibration.wrong_level) / calibration.spread


def spreads_at(site: Site, neighbours: Neighbours, place: int) -> tuple[float, float]:
    """Of the best view near a place, or else of the worst that was retrieved; and of the best of all."""
    is_near, spreads = (
        np.isin(site.version.views["frame"][neighbours.views], site.around(place)[0]),
        _spreads(site, neighbours),
    )
    return float(spreads[is_near].max(initial=spreads.min())), float(spreads.max())


def evidence_of(
    site: Site,
    neighbours: Neighbours,
    readings: Sequence[Reading],
    hints: Hints,
    weight: float,
    *,
    options: EvidenceOptions,
) -> Evidence:
    view_logs = options.logs_a_spread * _spreads(site, neighbours)
    view_logs -= view_logs.max()
    if hints.compass_deg is not None:
        turns_deg = np.nan_to_num(turn_deg(hints.compass_deg, site.version.view_headings_deg[neighbours.views]))
        view_logs += np.maximum(-0.5 * (turns_deg / options.compass_sigma_deg) ** 2, options.least_hint_log)
    elsewhere = max(options.least_log, min(0.0, float(view_logs.min())))
    signed = _by_signs(site, readings, options=options)
    frames: Ints = site.version.views["frame"][neighbours.views].astype(np.int64)
    places = np.union1d(frames, np.array(list(signed), np.int64))
    logs = np.full(len(places), elsewhere)
    np.maximum.at(logs, np.searchsorted(places, frames), view_logs)
    logs = weight * logs + np.array([signed.get(place, 0) for place in places.tolist()])
    logs += gps_logs(site, hints, site.places_m[places], options=options)
    return Evidence(places, logs, weight * elsewhere)
