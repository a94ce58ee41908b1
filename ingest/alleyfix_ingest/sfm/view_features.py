"""Learned local features, found in perspective views, as a phone would see the walls."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from alleyfix.arrays import Floats, Records
from alleyfix.features.keypoints import Extractor
from alleyfix.features.models import FeatureModel
from alleyfix.geometry.panoramas import cut_view, panorama_pixels, pinhole_rays
from alleyfix.geometry.rotations import angles_of, rotation_from
from alleyfix.media.photos import shrink
from alleyfix_ingest.capture.masks import WIDTH, Masks
from alleyfix_ingest.capture.survey import Survey
from alleyfix_ingest.sfm.features import feature_table, feature_type, photo_features
from alleyfix_ingest.sfm.model import Model
from alleyfix_ingest.sfm.options import ViewFeatureOptions


def view_turns(model: Model) -> Floats:
    """cam_from_level (cameras, 3, 3), to a level camera that looks along the walk.

    Views to either side of it face the walls squarely, so a wall looks the same from one frame to the next.
    """
    rows = np.arange(len(model.shots))
    east, north, _ = (model.centres[np.minimum(rows + 1, rows[-1])] - model.centres[np.maximum(rows - 1, 0)]).T
    headings_deg = np.where(
        east**2 + north**2 > 0, np.degrees(np.arctan2(east, north)), angles_of(model.world_from_cam)[:, 0]
    )
    return np.asarray(model.world_from_cam.mT @ rotation_from(np.outer(headings_deg, [1, 0, 0])))


def view_focal_px(survey: Survey, number: int, options: ViewFeatureOptions) -> float:
    return min(options.focal_px, options.most_enlarged * survey.stored_size(number)[0] / (2 * math.pi))


@dataclass(frozen=True)
class ViewFeatures:
    survey: Survey
    masks: Masks
    model: FeatureModel
    extractor: Extractor
    options: ViewFeatureOptions

    def of(self, number: int, cam_from_level: Floats | None) -> Records:
        """A shot's features, strongest first. It has none unless it is known which way it faces."""
        if cam_from_level is None or not self.survey.has_rays(number):
            return np.empty(0, feature_type(self.model.width))
        if not self.survey.shots[number].panoramic:
            return photo_features(
                self.survey, number, self.survey.lens(number), self.model, self.extractor, self.options.per_photo
            )
        focal_px = view_focal_px(self.survey, number, self.options)
        tables = list(self._of_views(number, cam_from_level, focal_px))
        return np.concatenate(tables)[np.concatenate([np.arange(len(each)) for each in tables]).argsort(kind="stable")]

    def _of_views(self, number: int, cam_from_level: Floats, focal_px: float) -> Iterator[Records]:
        """The four sides and the lid of a tall box round the camera. Each keeps only what lies on its own face."""
        width_px, rise = 2 * round(1.3 * math.pi * focal_px), self.options.rise
        panorama = shrink(self.survey.grey(number, width_px), width_px)
        sides = [((yaw_deg, 0, 0), (1, rise)) for yaw_deg in (0, 90, 180, 270)]
        for angles_deg, reach in [*sides, ((0, 90, 0), (1 / rise, 1 / rise))]:
            cam_from_view = cam_from_level @ rotation_from([0, 0, 0]).T @ rotation_from(angles_deg)
            width, height = (2 * round(focal_px * each + self.options.margin_px) for each in reach)
            view = cut_view(panorama, cam_from_view, (width, height), focal_px)
            found = self.extractor(view.astype(np.float32), round(self.options.per_side * reach[0] * reach[1] / rise))
            local = pinhole_rays(found.pixels, (width, height), focal_px)
            rays = local @ cam_from_view.T
            columns, rows = panorama_pixels(rays, WIDTH).round().astype(int).T
            kept = (abs(local[:, :2]) <= local[:, 2:] * reach).all(1)
            kept &= ~self.masks.carried(number)[rows.clip(0, WIDTH // 2 - 1), columns % WIDTH]
            yield feature_table(rays, found.sigmas_px / focal_px, found.vectors)[kept]
