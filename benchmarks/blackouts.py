"""Cover the lens for 10 s at many points of a village's walks, and see where the phone's sensors carry the position.

Usage: blackouts.py MAP WALK.mp4...
"""

import sys
from pathlib import Path

import numpy as np

from alleyfix.earth.geodesy import distance_m
from alleyfix.fixes import MapRef
from alleyfix.localisation.localiser import Localiser
from alleyfix.localisation.query import Query
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.catalog import Catalog
from alleyfix.maps.site import Site
from alleyfix.progress import Reporter
from alleyfix.rpc.encoding import EncoderClient
from alleyfix.runtime import CPU
from alleyfix_services.geo.retrieval import IndexClient, Retriever
from alleyfix_services.roles import Role
from alleyfix_services.stack import StackOptions, running
from walks import with_motion

FRAMES, EVERY = 20, 20  # Of one blackout, and between their starts.
BLACK = np.zeros((96, 72, 3), np.uint8)


def blackouts(localiser: Localiser, walk: Path) -> list[tuple[float, float, float]]:
    """For each: how far the walker went, and the error and the radius at its end, or NaN."""
    state, ends, frames = WalkState(), [], list(with_motion(walk, walk.with_suffix(".csv")))
    for number, (frame, row) in enumerate(frames[:-FRAMES]):
        _, state = localiser.step(state, Query(frame.pixels, frame.time_s, hints=frame.hints))
        if number and number % EVERY == 0:
            dark, walked_m, place = state, 0.0, row.pose.place
            for later, true in frames[number + 1 : number + 1 + FRAMES]:
                fix, dark = localiser.step(dark, Query(BLACK, later.time_s, hints=later.hints))
                walked_m, place = walked_m + distance_m(place, true.pose.place), true.pose.place
            ends.append((walked_m, distance_m(fix.position, place) if fix.position else np.nan, fix.radius_m or np.nan))
    return ends


def main() -> None:
    catalog = Catalog([Path(sys.argv[1])])
    with running(StackOptions({Role.ENCODER, Role.INDEX}, catalog), Reporter()) as addresses:
        ref, version = catalog.resolve(MapRef())
        retriever = Retriever(ref, version, EncoderClient(addresses.grpc), IndexClient(addresses.grpc))
        localiser = Localiser.of(Site(version), retriever, CPU)
        walked_m, errors_m, radii_m = np.vstack([blackouts(localiser, Path(walk)) for walk in sys.argv[2:]]).T
    print(
        f"{len(walked_m)} blackouts, of {np.median(walked_m):.1f} m; {np.isfinite(errors_m).sum()} end with a position"
    )
    print(f"{(errors_m <= 2).sum()} are within 2 m, and {(errors_m <= radii_m).sum()} within their radius")
    print(f"Median / worst error: {np.nanmedian(errors_m):.2f} / {np.nanmax(errors_m):.2f} m")
    print(f"Median radius: {np.nanmedian(radii_m):.2f} m")


if __name__ == "__main__":
    main()
