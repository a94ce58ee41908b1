"""Control points in "UTM 50S", which is the southern hemisphere to some surveyors, and 32° to 40° north to others."""

from dataclasses import replace

from alleyfix.earth.crs import UTM, System
from alleyfix.earth.geodesy import LatLon, distance_m
from alleyfix.formats.control_points import ControlList
from alleyfix.progress import Reporter

BAND_S_NORTHINGS_M = (3_530_000, 4_440_000)


def is_ambiguous(listed: ControlList) -> bool:
    utm, (least_m, most_m) = UTM.fullmatch(listed.system), BAND_S_NORTHINGS_M
    is_in_band = all(least_m < float(point.typed[1]) < most_m for point in listed.points)
    return bool(utm and utm["letter"].upper() == "S" and is_in_band)


def settled(listed: ControlList, near: LatLon | None, reporter: Reporter) -> ControlList:
    """`near` is any GPS fix of the survey."""
    north = System(f"{listed.system[:-1]}N")
    points = [replace(each, place=north.to_wgs84(*map(float, each.typed[:2]))) for each in listed.points]
    if near is None:
        reporter.note(
            f"{listed.label}: {listed.system} is taken as the southern hemisphere, at"
            f" {-listed.points[0].place.lat:.1f}° S. For band S, at {points[0].place.lat:.1f}° N, write {north.name}"
        )
    elif distance_m(near, points[0].place) < distance_m(near, listed.points[0].place):
        return replace(listed, points=points)
    return listed
