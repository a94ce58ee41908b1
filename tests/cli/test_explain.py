import json

import numpy as np
from PIL import Image

from alleyfix.localisation.options import LocaliserOptions
from alleyfix.localisation.query import Query
from alleyfix.localisation.walk_state import WalkState
from alleyfix.maps.store import MapFolder
from alleyfix_cli.explanation.picture import PROVING, draw
from alleyfix_cli.explanation.reasons import reasons
from running import alleyfix, localiser_of, refusal
from scenes import Scene, save


def test_each_photo_gets_a_picture_and_the_same_answer(site, tmp_path):
    stranger = save(tmp_path / "other" / site.photos[0].name, Scene.alley(seed=1).photo((0, 2, 1.5), (60, 0, 0)))
    blank = save(tmp_path / "口袋 $1.png", np.zeros((64, 48, 3), np.uint8))
    command = "locate", site.map, site.photos[0], stranger, blank, "--json"
    result = alleyfix(*command, "--explain", tmp_path / "why")
    assert result.stdout == alleyfix(*command).stdout and "Warning" not in result.stderr
    assert [json.loads(line)["state"] for line in result.stdout.splitlines()] == ["fixed", "lost", "lost"]
    names = "0.jpg.explained.png", "0.jpg.explained-2.png", "口袋 $1.png.explained.png"
    pictures = [np.asarray(Image.open(tmp_path / "why" / name).convert("RGB")) for name in names]
    marked = [
        [(half == list(bytes.fromhex(PROVING[1:]))).all(2).sum() for half in np.hsplit(each, 2)] for each in pictures
    ]
    assert min(marked[0]) > 300 and marked[2] == [0, 0]


def test_the_inliers_lie_on_the_same_paint_in_both_halves_and_the_words_give_the_cause(site):
    version = MapFolder(site.map).open()
    outcome = localiser_of(version).examine(WalkState(), query := Query(site.scene.photo((0, 2, 1.5), (20, 0, 0))))
    said = reasons(query, outcome, LocaliserOptions())
    assert said[0].startswith("Trusted") and "10 is needed" in said[1] and "26 mm" in said[2]
    colours = []
    for axes in draw(version, query, outcome, said).axes[:2]:
        picture, places = axes.images[0].get_array(), np.asarray(axes.collections[-1].get_offsets())
        columns, rows = places.round().astype(int).clip(0, np.array(picture.shape[1::-1]) - 1).T
        colours.append(np.asarray(picture[rows, columns], float))
    assert np.corrcoef(colours[0].ravel(), colours[1].ravel())[0, 1] > 0.7

    outcome = localiser_of(version).examine(WalkState(), query := Query(np.zeros((64, 48, 3), np.uint8)))
    assert reasons(query, outcome, LocaliserOptions())[::2] == ["Not trusted: lost", "Advice: uncover the lens."]


def test_it_needs_the_maps_folder_and_a_folder_to_write_to(site, server, tmp_path):
    assert "name the map's folder" in refusal("locate", server, site.photos[0], "--explain", tmp_path)
    assert "File exists" in refusal("locate", site.map, site.photos[0], "--explain", site.photos[1])
