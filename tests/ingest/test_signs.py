import pytest

from alleyfix.media.photos import decode
from alleyfix.runtime import CPU
from alleyfix.signs import Sign, plain_text
from alleyfix_ingest.indexing.signs import SignOptions, merged
from alleyfix_services.encoder.text import TextReader
from running import shared


def test_readings_of_one_sign_merge_and_its_namesake_stays():
    readings = [("陈记", 0.2, 1.0), ("陈记药房", 0.0, 2.0), ("陈记 药房", 0.4, 1.5), ("陈记药房", 30.0, 1.5)]
    signs = merged(
        [(Sign(text, (east, 0, 2), row, 1), range_m) for row, (text, east, range_m) in enumerate(readings)],
        options=SignOptions(),
    )
    assert [(sign.position_m[0], sign.readings) for sign in signs] == [(0.4, 3), (30, 1)]


@pytest.mark.parametrize(
    ("name", "text"), [("bank_front", "中国农业银行"), ("hotel_sign", "打浦路15号"), ("road_sign", "愚园路")]
)
def test_real_signs_are_read(name, text):
    found = TextReader(CPU).read(decode(shared(f"data/signs/{name}.jpg"), "", 640))
    assert any(text in plain_text(reading.text) for reading in found)
