"""The settings of every algorithm in a build. Each stage stores those that it used, and runs again if they change."""

from dataclasses import dataclass

from alleyfix.localisation.calibration import CalibrationOptions
from alleyfix_ingest.capture.masks import MaskOptions
from alleyfix_ingest.capture.survey import CaptureOptions
from alleyfix_ingest.indexing.alleys import AlleyOptions
from alleyfix_ingest.indexing.compression import CompressionOptions
from alleyfix_ingest.indexing.describe import ViewOptions
from alleyfix_ingest.indexing.landmarks import LandmarkOptions
from alleyfix_ingest.indexing.signs import SignOptions
from alleyfix_ingest.indexing.vlad import VladOptions
from alleyfix_ingest.sfm.options import SfmOptions
from alleyfix_ingest.update.overlap import OverlapOptions
from alleyfix_ingest.update.registration import RegistrationOptions


@dataclass(frozen=True)
class BuildOptions:
    capture: CaptureOptions = CaptureOptions()
    masks: MaskOptions = MaskOptions()
    sfm: SfmOptions = SfmOptions()
    views: ViewOptions = ViewOptions()
    vlad: VladOptions = VladOptions()
    compression: CompressionOptions = CompressionOptions()
    calibration: CalibrationOptions = CalibrationOptions()
    alleys: AlleyOptions = AlleyOptions()
    registration: RegistrationOptions = RegistrationOptions()
    overlap: OverlapOptions = OverlapOptions()
    landmarks: LandmarkOptions = LandmarkOptions()
    signs: SignOptions = SignOptions()
