"""GCJ-02 and BD-09, the offset coordinates of Chinese web maps. Neither is in the EPSG registry.

The official algorithms are secret. These are the publicly reconstructed series, inverted by iteration.
"""

import math
from collections.abc import Callable

from alleyfix.earth.geodesy import LatLon

KRASOVSKY_RADIUS_M, KRASOVSKY_E2 = 6378245.0, 0.00669342162296594323
# Amplitudes in metres, before a common factor of 2/3, by half-period in degrees.
RIPPLES = {1 / 6: 20, 1 / 2: 20}
NORTH_WAVES = {1: 20, 3: 40, 12: 160, 30: 320}
EAST_WAVES = {1: 20, 3: 40, 12: 150, 30: 300}
BAIDU_WAVE = math.pi * 3000 / 180


def in_china(place: LatLon) -> bool:
    """The box in which the offsets are defined."""
    return 72.004 <= place.lon <= 137.8347 and 0.8293 <= place.lat <= 55.8271


def _waves(at_deg: float, amplitudes: dict[float, int] | dict[int, int]) -> float:
    return 2 / 3 * sum(size * math.sin(math.pi * at_deg / half_period) for half_period, size in amplitudes.items())


def gcj02_from_wgs84(place: LatLon) -> LatLon:
    x, y = place.lon - 105, place.lat - 35
    shared_m = 0.1 * x * y + _waves(x, RIPPLES)
    north_m = shared_m - 100 + 2 * x + 3 * y + 0.2 * y**2 + 0.2 * abs(x) ** 0.5 + _waves(y, NORTH_WAVES)
    east_m = shared_m + 300 + x + 2 * y + 0.1 * x**2 + 0.1 * abs(x) ** 0.5 + _waves(x, EAST_WAVES)
    squeeze = 1 - KRASOVSKY_E2 * math.sin(math.radians(place.lat)) ** 2
    meridian_m = KRASOVSKY_RADIUS_M * (1 - KRASOVSKY_E2) / squeeze**1.5
    parallel_m = KRASOVSKY_RADIUS_M * math.cos(math.radians(place.lat)) / squeeze**0.5
    return LatLon(place.lat + math.degrees(north_m / meridian_m), place.lon + math.degrees(east_m / parallel_m))


def bd09_from_wgs84(place: LatLon) -> LatLon:
    offset = gcj02_from_wgs84(place)
    length = math.hypot(offset.lon, offset.lat) + 2e-5 * math.sin(offset.lat * BAIDU_WAVE)
    angle = math.atan2(offset.lat, offset.lon) + 3e-6 * math.cos(offset.lon * BAIDU_WAVE)
    return LatLon(length * math.sin(angle) + 0.006, length * math.cos(angle) + 0.0065)


def inverted(forward: Callable[[LatLon], LatLon], shifted: LatLon) -> LatLon:
    place = shifted
    for _ in range(8):
        reached = forward(place)
        place = LatLon(place.lat + shifted.lat - reached.lat, place.lon + shifted.lon - reached.lon)
    return place
