"""What the localiser made of a photo, in words."""

import numpy as np

from alleyfix.fixes import State
from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.outcome import Outcome
from alleyfix.localisation.query import Query
from alleyfix.localisation.search import Search
from alleyfix.localisation.sign_check import Testimony
from alleyfix.localisation.verification import Hypothesis
from alleyfix.media.tags import FILM_DIAGONAL_MM

OTHERS_SHOWN = 3


def poses_of(outcome: Outcome) -> list[Hypothesis]:
    """One for each place that was found, best first, and the refused ones last."""
    if not (search := outcome.search):
        return []
    kept = list[Hypothesis]()
    for each in [*search.hypotheses(), *sorted(search.rejected, key=lambda each: -len(each.inliers))]:
        if all(search.are_rivals(each, other) for other in kept):
            kept.append(each)
    return kept


def reasons(query: Query, outcome: Outcome, options: LocaliserOptions) -> list[str]:
    """The verdict, its cause, and then the details."""
    verdict, poses = outcome.verdict, poses_of(outcome)
    is_fixed = verdict.state == State.FIXED
    lines = [f"Trusted: fixed to within {verdict.radius_m:.2f} m" if is_fixed else f"Not trusted: {verdict.state}"]
    if query.is_blank:
        lines.append("The photo shows nothing but noise or a bare surface.")
    elif outcome.testimony in (Testimony.NAMES_ANOTHER_PLACE, Testimony.NAMES_NO_PLACE):
        lines.append("The photo fits a surveyed place, but a sign in it has another number than the survey saw there.")
    elif (seen := outcome.resemblance) and (is_fixed or not poses):
        lines.append(
            f"The map has no 3D points here. {seen.inliers} matches fit the survey's picture of the likeliest place,"
            f" and {seen.rival_inliers} fit that of another. One photo needs several times as many."
        )
    elif not (search := outcome.search):
        lines.append("The map has no 3D points here, and none of the survey's pictures fits the photo.")
    elif not poses:
        lines.append("No camera pose fits the map's points at the places that the photo looks most like.")
    else:
        lines.append(_cause(search, verdict.state, poses, options))
        lines += [_lens(poses[0])] * is_fixed
        lines += [_other(search, each, poses[0]) for each in poses[1 : 1 + OTHERS_SHOWN]]
    return lines if is_fixed else [*lines, f"Advice: {query.advice}."]


def _cause(search: Search, state: State, poses: list[Hypothesis], options: LocaliserOptions) -> str:
    best, needed = poses[0], options.tracker.proven
    fit = f"{len(best.inliers)} of {len(best.matches.pixels)} {best.cloud.model.name} matches fit one pose"
    proof = f"They give a proof of {int(search.proof(best))}, and {needed:.0f} is needed."
    if best.fault:
        return f"{fit}, but {best.fault}."
    if state == State.FIXED:
        return f"{fit}. {proof}"
    if state == State.AMBIGUOUS:
        return f"{fit}, but the photo fits another place too. {proof}"
    if search.proof(best) >= needed:
        return (
            f"{fit}, but they leave it vague, by {best.solution.sigma_m:.1f} m: too little of what is near is in view."
        )
    if len(best.inliers) < options.verdict.fitting_inliers:
        return f"{fit}, which is little more than chance gives. {proof}"
    if best.support.trust < 1:
        return f"{fit}, but only in patches of one wall, as they would on a look-alike. {proof}"
    return f"{fit}, but too few of them are near and peculiar to this place. {proof}"


def _lens(best: Hypothesis) -> str:
    camera = best.solution.pose.camera
    parts = [f"{FILM_DIAGONAL_MM * camera.focal_diagonals:.0f} mm equivalent"]
    if abs(stretch := camera.k1 + camera.k2) > 0.03:
        parts.append(f"{abs(stretch):.0%} {'barrel' if stretch > 0 else 'pincushion'} distortion")
    if np.hypot(camera.centre_x, camera.centre_y) > 0.03:
        parts.append("cropped off centre")
    if abs(camera.pixel_aspect - 1) > 0.03:
        parts.append(f"pixels {camera.pixel_aspect:.2f} times as wide as high")
    return f"The lens, as estimated: {', '.join(parts)}."


def _other(search: Search, other: Hypothesis, best: Hypothesis) -> str:
    away_m = np.linalg.norm(other.position_m - best.position_m)
    fate = f"but {other.fault}" if other.fault else f"with a proof of {int(search.proof(other))}"
    return f"Another pose, {away_m:.0f} m away, fits {len(other.inliers)} matches, {fate}."
