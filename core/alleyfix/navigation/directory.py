"""Finding a place by sign text, door number, an operator's name for it or coordinates."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np

from alleyfix.earth.geodesy import LatLon, distance_m
from alleyfix.errors import InputError
from alleyfix.maps.site import Site
from alleyfix.navigation.operations import MAX_NAME_CHARS, NamedPlace
from alleyfix.navigation.routes import Found
from alleyfix.signs import plain_text

COORDINATES = re.compile(r"\s*([+-]?\d{1,3}\.\d+)°?\s*[, ]\s*([+-]?\d{1,3}\.\d+)°?\s*")
MIN_LIKENESS, SAME_PLACE_M, MAX_FOUND = 0.7, 4.0, 20
MOST_SCORED = 300  # Of an operator's places, for one search.


def _numbers(text: str) -> list[str]:
    return re.findall(r"\d+", unicodedata.normalize("NFKC", text))


def _score(wanted: str, name: str) -> float:
    """Door 15 is never door 115 or door 16."""
    text, known, numbers = plain_text(wanted), plain_text(name), iter(_numbers(name))
    if not all(number in numbers for number in _numbers(wanted)):
        return 0.0
    if text in known:
        return 0.8 + 0.2 * len(text) / len(known)
    if text.isdigit():  # Such as "3 15", for No. 15 in Lane 3.
        return 0.8
    likeness = SequenceMatcher(None, text, known).ratio() if set(text) & set(known) else 0
    return 0.79 * likeness if likeness >= MIN_LIKENESS else 0.0


def _tokens(text: str) -> set[str]:
    plain = plain_text(text)
    return {*plain, *map("".join, pairwise(plain)), *(f"#{number}" for number in _numbers(text))}


class PlaceIndex:
    """An operator's list, by the characters, pairs of characters and whole numbers in each name."""

    def __init__(self, places: Sequence[NamedPlace]) -> None:
        self._places, rows = places, defaultdict(list)
        for row, place in enumerate(places):
            for token in _tokens(place.name):
                rows[token].append(row)
        self._rows = {token: np.array(own, np.int32) for token, own in rows.items()}
        self._lengths = np.array([len(place.name) for place in places])

    def likely(self, text: str) -> list[NamedPlace]:
        """Those that have all its numbers and the most of the rest, the shortest first among equals."""
        shared, is_possible = np.zeros(len(self._places)), np.ones(len(self._places), bool)
        for token in _tokens(text):
            has = np.zeros(len(self._places), bool)
            has[self._rows.get(token, [])] = True
            shared += has
            is_possible &= has | (not token.startswith("#"))
        rows = np.flatnonzero(is_possible & (shared > 0))
        ranks = self._lengths[rows] / (MAX_NAME_CHARS + 1) - shared[rows]
        best = rows if len(rows) <= MOST_SCORED else np.sort(rows[np.argpartition(ranks, MOST_SCORED)[:MOST_SCORED]])
        return [self._places[row] for row in best]


def find_places(site: Site, listed: PlaceIndex, text: str) -> list[Found]:
    """Best first."""
    if len(text) > MAX_NAME_CHARS:
        raise InputError(f"a place's name has at most {MAX_NAME_CHARS} characters")
    if typed := COORDINATES.fullmatch(unicodedata.normalize("NFKC", text)):
        lat, lon = float(typed[1]), float(typed[2])
        if abs(lat) > 90 or abs(lon) > 180:
            raise InputError(f"{text} is not on Earth; the latitude comes first")
        return [Found(f"{lat}, {lon}", LatLon(lat, lon), "coordinates", 1.0)]
    if not plain_text(text):
        return []
    found = [
        Found(each.name, each.place, "list", score)
        for each in listed.likely(text)
        if (score := _score(text, each.name))
    ]
    for sign in site.signs:
        if score := _score(text, sign.text):
            found.append(Found(sign.text, site.version.origin.place(np.array(sign.position_m)), "sign", score))
    distinct: list[Found] = []
    for each in sorted(found, key=lambda each: -each.score):
        namesakes = (other for other in distinct if plain_text(each.name) == plain_text(other.name))
        if all(distance_m(each.place, other.place) > SAME_PLACE_M for other in namesakes):
            distinct.append(each)
        if len(distinct) == MAX_FOUND:
            break
    return distinct
