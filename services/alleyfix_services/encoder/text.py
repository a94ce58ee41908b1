"""Reading Chinese and Latin text in a picture, with the models that RapidOCR ships."""

from functools import cached_property
from typing import Any

import numpy as np

from alleyfix.arrays import Pixels
from alleyfix.runtime import CUDA
from alleyfix.signs import Reading

MIN_CONFIDENCE = 0.8


class TextReader:
    def __init__(self, provider: str) -> None:
        self._provider = provider

    @cached_property
    def _reader(self) -> Any:
        from rapidocr import RapidOCR

        return RapidOCR(
            params={
                "Global.use_cls": False,  # Signs are never upside down.
                "Global.text_score": MIN_CONFIDENCE,
                "Global.log_level": "critical",
                "Det.limit_type": "max",  # By default it enlarges small pictures, at several times the cost.
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # More would spin, at twice the CPU time.
                "Rec.rec_batch_num": 1,
                "EngineConfig.onnxruntime.use_cuda": self._provider == CUDA,
                "EngineConfig.onnxruntime.cuda_ep_cfg.cudnn_conv_algo_search": "HEURISTIC",
            }
        )

    def read(self, pixels: Pixels) -> list[Reading]:
        if min(pixels.shape[:2]) < 32:
            return []
        found = self._reader(np.ascontiguousarray(pixels[..., ::-1]))
        if not getattr(found, "txts", None):
            return []
        return [
            Reading(text, float(score), (*box.min(0).tolist(), *box.max(0).tolist()))
            for text, score, box in zip(found.txts, found.scores, found.boxes, strict=True)
        ]
