"""From the name of some local features to their network: find or download the weights, and export them once."""

from concurrent.futures import Future
from pathlib import Path
from threading import Thread

from alleyfix.downloads import cache_folder, download, export_once, mirror, supplied
from alleyfix.errors import UnavailableError
from alleyfix.features.models import DEFAULT_FEATURES, SIFT, FeatureModel, LocalFeatures, find_features
from alleyfix.progress import Reporter

EXPORT_REVISION = 2  # Raise it when the export changes, so that cached ones are made again.
DEFAULT_WAIT_S = 10.0
MOST_BYTES = 10 * 2**20


def _weights(model: FeatureModel, wait_s: float | None) -> Path:
    if found := supplied(model.file, model.sha256):
        return found
    target = cache_folder() / "weights" / f"{model.name}-{model.sha256[:16]}"
    url, advice = (
        f"{mirror()}/{model.file}" if mirror() else model.url,
        f"save {model.url} as $ALLEYFIX_MODELS/{model.file}",
    )
    done: Future[Path] = Future()

    def fetch() -> None:
        try:
            done.set_result(download(model.name, url, target, model.sha256, MOST_BYTES, advice, Reporter()))
        except Exception as error:
            done.set_exception(error)

    # A socket's time-out bounds neither a name lookup nor a host that sends slowly.
    Thread(target=fetch, daemon=True).start()
    try:
        return done.result(wait_s)
    except TimeoutError:
        raise UnavailableError(f"cannot download {model.name} within {wait_s:g} s; {advice}") from None


def _prepared(model: FeatureModel, wait_s: float | None, reporter: Reporter) -> LocalFeatures:
    if not model.url:
        return LocalFeatures(model)
    folder = cache_folder() / "onnx" / f"{model.name}-{model.sha256[:16]}-r{EXPORT_REVISION}"
    if not folder.exists():
        export_once(model.name, "alleyfix.features.edgepoint2", [str(_weights(model, wait_s))], folder, reporter)
    return LocalFeatures(model, folder / "network.onnx")


def prepare_features(name: str, reporter: Reporter) -> tuple[LocalFeatures, str]:
    """The features, and a warning if they are SIFT for want of the default's weights. Named ones are never swapped."""
    if name:
        return _prepared(find_features(name), None, reporter), ""
    try:
        return _prepared(DEFAULT_FEATURES, DEFAULT_WAIT_S, reporter), ""
    except UnavailableError as error:
        return LocalFeatures(SIFT), f"Using SIFT, which places fewer real photos: {error}"
