"""The dispatcher's and the surveyor's pages, in a real browser."""

import csv
import io
import json
import re
import shutil
from contextlib import ExitStack
from itertools import combinations

import numpy as np
import pytest
import rasterio
from PIL import Image
from playwright.sync_api import expect
from pyogrio.raw import read
from shapely import from_wkb

from alleyfix.earth import china
from alleyfix.maps.store import MapFolder
from alleyfix.navigation.operations import Operations
from alleyfix.navigation.places import NamedPlace
from alleyfix.v1 import geo_pb2
from browsers import browsing, look, needs_chromium, serving_http, watched
from edge_doubles import HeldCamera, walking
from running import alleyfix, copy_map, free_address, until
from scenes import ORIGIN, plan_error_m, save

pytestmark = needs_chromium
HOSTILE, FORMULA = "<img src=x onerror=alert(1)>", "=cmd|'/c calc'!A1"


def at(east, north):
    return ORIGIN.place(np.array([east, north, 0.0]))


def furnished(corner, folder):
    site = shutil.copytree(corner.map, folder / "corner")
    doors = [NamedPlace(f"朝阳3巷{2 * step + 1}号", at(-1.5, step * 0.8)) for step in range(8)]
    Operations(site).places.write([*doors, NamedPlace("Hydrant 7", at(1.2, 3)), NamedPlace(FORMULA, at(3, 4.6))])
    return site


@pytest.fixture(scope="module")
def browser():
    with browsing() as launched:
        yield launched


@pytest.fixture(scope="module")
def served(corner, tmp_path_factory):
    site = furnished(corner, tmp_path_factory.mktemp("console"))
    with serving_http(site, "--keep-tracks", "1") as geo:
        geo.map = site
        yield geo


@pytest.fixture
def geo(served):
    yield served
    live = served.ask("GET", "/v1/live")[1]
    for order in live["orders"]:
        served.ask("PUT", f"/v1/orders/{order['id']}/state", {"state": "cancelled"})
    for closure in live["closures"]:
        served.ask("DELETE", f"/v1/closures/{closure['id']}")


@pytest.fixture
def console(browser):
    """Opens a page, and checks in the end that it threw nothing and asked nothing of anyone else."""
    pages = []

    def opened(url, width=1440, height=900, **options):
        pages.append(page := watched(browser.new_page(viewport={"width": width, "height": height}, **options)))
        page.goto(url)
        return page

    yield opened
    for page in pages:
        assert not page.faults and not any(url.endswith("/x") for url in page.urls)
        assert all(url.removeprefix("blob:").startswith(("http://127.0.0.1", "data:")) for url in page.urls)
        page.close()


def choose(page, text, name=None):
    page.get_by_role("searchbox").fill(text)
    page.locator("#found").get_by_role("button", name=name or text).first.click()


def send(page, crew, place):
    page.locator("#crews").get_by_role("button", name=crew).click()
    page.get_by_role("button", name=f"Send {crew} to {place}").dblclick()


def row(page, crew):
    return page.locator("#orders li", has_text=crew).first


def test_an_order_shows_its_route_and_state_on_two_consoles_and_is_logged(corner, geo, console):
    camera = HeldCamera(corner.frames[0])
    with walking(camera, geo.grpc, "Crew 1") as crew, walking(HeldCamera(corner.frames[3]), geo.grpc, HOSTILE) as other:
        page, second = console(geo.url), console(geo.url, locale="zh-CN")
        expect(page.locator("#crews li.good")).to_have_count(2)
        choose(page, "HOTEL 15")
        expect(page.locator("#crews li").first).to_contain_text("Nearest")
        expect(page.locator("#send")).to_have_text(f"Send {HOSTILE} to HOTEL 15")
        send(page, "Crew 1", "HOTEL 15")
        expect(row(page, "Crew 1").locator("em")).to_contain_text("Received · 1")
        expect(row(second, "Crew 1").locator("em")).to_contain_text("已收到")
        (order,) = [each for each in geo.ask("GET", "/v1/live")[1]["orders"] if each["crew"] == "Crew 1"]
        assert order["remaining_m"] == pytest.approx(10.5, abs=1) and len(order["line_dm"]) >= 6
        assert (crew.walker.destination.name, other.walker.destination) == ("HOTEL 15", None)
        look(page, "console-1440")
        look(second, "console-zh")
        crew.walker.accept()
        expect(row(page, "Crew 1").locator("em")).to_contain_text("Accepted")
        camera.pixels = corner.frames[-1]
        expect(row(page, "Crew 1").locator("em")).to_have_text("Arrived")

        choose(page, "cmd", FORMULA)
        send(page, HOSTILE, FORMULA)
        until(lambda: other.walker.destination)
        page.get_by_role("button", name=f"Cancel: {HOSTILE}").click()
        until(lambda: other.walker.destination is None and other.walker.order.state == geo_pb2.ORDER_STATE_CANCELLED)
        crew.share_as = other.share_as = ""
        expect(page.locator("#crews li.good")).to_have_count(0)

    page.get_by_role("tab", name="Log").click()
    page.locator("#events li", has_text="Crew 1").filter(has_text="Accepted").get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("REPLAY")
    assert "Crew 1" in page.evaluate("live.shown.crews.map((crew) => crew.name)")
    look(page, "console-log")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert [each["kind"] for each in rows if each["name"] == "HOTEL 15" and each["crew"] == "Crew 1"] == [
        "sent",
        "received",
        "accepted",
        "arrived",
    ]
    assert {each["name"] for each in rows if each["crew"] == HOSTILE} == {"", f"'{FORMULA}"}


def test_a_dead_handset_and_one_with_no_route_show_their_true_states(corner, geo, console):
    page = console(geo.url)
    with walking(HeldCamera(corner.frames[0]), geo.grpc, "Walled") as walled:
        with walking(HeldCamera(corner.frames[-1]), geo.grpc, "Dead"):
            expect(page.locator("#crews li.good")).to_have_count(2)
        choose(page, "23.130027, 113.35")
        page.get_by_role("button", name="Close the alley here").click()
        choose(page, "HOTEL 15")
        expect(page.locator("#crews li", has_text="Dead")).to_contain_text("Silent, last seen")
        send(page, "Dead", "HOTEL 15")
        expect(row(page, "Dead").locator("em")).to_contain_text("Not received · The handset is silent")
        geo.ask("PUT", "/v1/closures", vars(at(0, 6)))
        send(page, "Walled", "HOTEL 15")
        expect(row(page, "Walled")).to_contain_text("No route")
        assert "closed" in until(lambda: walled.walker.guidance.refusal) and walled.walker.way is None
        look(page, "console-trouble")

        expect(page.locator("#closures li")).to_have_count(2)
        page.locator("#closures button").first.dblclick()
        expect(page.locator("#closures li").first).to_contain_text("Reopened")
        assert len(geo.ask("GET", "/v1/live")[1]["closures"]) == 1
        page.locator("#closures button").click()
        until(lambda: walled.walker.way)
        walled.share_as = ""


def test_a_new_search_or_photo_clears_what_was_chosen(corner, geo, console, tmp_path):
    page = console(geo.url)
    with walking(HeldCamera(corner.frames[0]), geo.grpc, "Crew 2") as crew:
        expect(page.locator("#crews li.good")).to_have_text([re.compile("Crew 2")])  # Earlier tests' crews fall silent.
        choose(page, "朝阳三巷五号", "朝阳3巷5号")
        expect(page.locator("#send")).to_have_text("Send Crew 2 to 朝阳3巷5号")
        page.get_by_role("searchbox").fill("朝阳")
        expect(page.locator("#send")).to_be_disabled()
        page.get_by_role("button", name="3 more").click()
        expect(page.locator("#found li")).to_have_count(8)
        choose(page, "朝阳3巷6号", "朝阳3巷5号")
        expect(page.locator("#choice")).to_contain_text("may not be the door")

        page.get_by_role("tab", name="Callers").click()
        page.locator("#photo").set_input_files(save(tmp_path / "caller.jpg", corner.frames[6]))
        expect(page.locator("#send")).to_contain_text("Send Crew 2 to Photo of")
        assert plan_error_m(*page.evaluate("[choice.place.lat, choice.place.lon]"), corner.walked[6]) < 0.3
        page.get_by_role("button", name="Make a link").dblclick()
        expect(page.locator("#links li")).to_contain_text("Link not opened yet")
        assert "/app#caller." in page.locator("#link").input_value()
        look(page, "console-callers")
        page.locator("#photo").set_input_files(save(tmp_path / "dark.jpg", corner.frames[6] * 0))
        expect(page.locator("#verdict")).to_contain_text("Not recognised")
        expect(page.locator("#send")).to_be_disabled()
        assert page.evaluate("choice.place") is None
        crew.share_as = ""


def test_it_works_on_a_phone_and_by_keyboard_and_labels_never_overprint(corner, geo, console):
    with ExitStack() as stack:
        crews = [stack.enter_context(walking(HeldCamera(corner.frames[0]), geo.grpc, f"Engine {n}")) for n in range(3)]
        for width, height in ((768, 1024), (360, 740)):
            page = console(geo.url, width, height, has_touch=True)
            expect(page.locator("#crews li.good")).to_have_count(3)
            # Crews of earlier tests may still be listed, and leave at any moment.
            counted = "overlay.labelled.reduce((sum, each) => sum + 1 + Number(each.text.split('+')[1] ?? 0), 0)"
            until(lambda page=page, counted=counted: page.evaluate(f"{counted} === live.now.crews.length"))
            labels = page.evaluate("overlay.labelled")
            for one, other in combinations((each["box"] for each in labels), 2):
                assert one[2] <= other[0] or other[2] <= one[0] or one[3] <= other[1] or other[3] <= one[1]
            look(page, f"console-{width}")
        whole, touch = page.evaluate("map.getZoom()"), page.context.new_cdp_session(page)
        for kind, gap in (("touchStart", 70), ("touchMove", 50), ("touchMove", 20), ("touchEnd", None)):
            fingers = [{"x": 180 + side * gap, "y": 180} for side in (-1, 1)] if gap else []
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            page.wait_for_timeout(60)
        until(lambda: page.evaluate("map.getZoom()") < whole - 1)
        page.get_by_role("button", name="Whole site").press("Enter")
        assert page.evaluate("map.getZoom()") == whole

        page.get_by_role("application").press("Enter")
        expect(page.locator("#send")).to_contain_text("Send Engine")
        page.get_by_role("searchbox").press_sequentially("hydrant 7")
        expect(page.locator("#found li")).to_have_count(1)
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#send")).to_contain_text("to Hydrant 7")
        page.locator("#send").press("Enter")
        until(lambda: any(each.walker.destination for each in crews))
        page.get_by_role("searchbox").fill("1.0, 1.0")
        page.locator("#found button").click()
        expect(page.get_by_role("alert")).to_contain_text("from any surveyed alley")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        look(page, "console-360-warning")


def test_a_stopped_server_is_said_plainly_and_a_restart_keeps_orders_and_one_row_a_handset(corner, console, tmp_path):
    site, addresses = furnished(corner, tmp_path), {"grpc": free_address(), "http": free_address()}
    with walking(HeldCamera(corner.frames[0]), addresses["grpc"], "Crew 3", tmp_path / "phone") as crew:
        with serving_http(site, **addresses) as geo:
            page = console(geo.url)
            choose(page, "HOTEL 15")
            send(page, "Crew 3", "HOTEL 15")
            expect(row(page, "Crew 3")).to_contain_text("Received")
        expect(page.get_by_role("alert")).to_contain_text("No connection to the server since")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        expect(page.locator("#crews li")).to_contain_text("last seen")
        look(page, "console-dead")
        crew.trip.save(True)
    with (
        serving_http(site, **addresses),
        walking(HeldCamera(corner.frames[3]), addresses["grpc"], "Crew 3", tmp_path / "phone"),
    ):
        expect(page.locator("#crews li.good")).to_have_count(1)
        expect(row(page, "Crew 3").locator("em")).to_contain_text("Received · 9\u00a0m to go")
        expect(page.get_by_role("alert")).to_be_empty()
        assert page.locator("#crews li").count() == 1 and not (site / "operations/tracks").exists()


def pixel_of(page, place):
    x, y = page.evaluate(
        "([lat, lon]) => Object.values(map.latLngToContainerPoint([lat, lon]))", [place.lat, place.lon]
    )
    return {"x": x, "y": y}


def test_a_surveyor_corrects_plates_and_they_outlive_the_version_and_reach_the_geopackage(corner, console, tmp_path):
    site = furnished(corner, tmp_path)
    with serving_http(site) as geo:
        page = console(f"{geo.url}/survey")
        choose(page, "HOTEL 15")
        page.get_by_label("Text on the plate").fill("Hotel 75")
        page.get_by_role("button", name="Save").dblclick()
        expect(page.locator("#corrections li")).to_have_text(["HOTEL 15 → Hotel 75Undo"])
        expect(page.locator("#progress")).to_have_text("Saved")
        page.get_by_role("button", name="Move").click()
        page.locator("#map").click(position=pixel_of(page, at(4, 4.6)))
        until(
            lambda: (
                plan_error_m(*list(geo.ask("GET", "/v1/places?q=hotel")[1]["places"][0].values())[1:3], (4, 4.6, 0))
                < 0.1
            )
        )
        look(page, "survey-page")
        choose(page, "BAKERY")
        expect(page.get_by_label("Text on the plate")).to_have_value("BAKERY")
        page.get_by_role("button", name="Delete", exact=True).click()
        expect(page.locator("#corrections li")).to_have_count(2)
        page.locator("#map").click(position=pixel_of(page, at(1.4, 1)))
        page.get_by_role("button", name="Add a plate here").click()
        page.get_by_label("Text on the plate").fill(HOSTILE)
        page.wait_for_timeout(900)
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#corrections li").first).to_contain_text(f"{HOSTILE}, added")
        page.get_by_role("tab", name="Map age").click()
        expect(page.locator("#stretches li").first).to_contain_text("fix lost 0 times")
        look(page, "survey-age")

    copy_map(site, site, heading_sigma_deg=0.5)
    assert len(MapFolder(site).history()) == 2
    alleyfix("export", site, "--gpkg", tmp_path / "site.gpkg")
    _, _, shapes, (names, kinds, _) = read(tmp_path / "site.gpkg", layer="places")
    assert {"Hotel 75", HOSTILE, FORMULA} <= set(names) and not {"HOTEL 15", "BAKERY"} & set(names)
    for name, kind in (("朝阳3巷5号", "door"), ("Hotel 75", "sign"), ("Hydrant 7", "hydrant")):
        found, number = (
            json.loads(alleyfix("places", site, name, "--json").stdout.splitlines()[0]),
            list(names).index(name),
        )
        assert (from_wkb(shapes[number]).coords[0], kinds[number]) == (
            pytest.approx((found["lon"], found["lat"]), abs=1e-9),
            kind,
        )
    assert [len(read(tmp_path / "site.gpkg", layer=name)[2]) for name in ("alleys", "frames")] == [1, 13]


@pytest.mark.parametrize("kind", ["orthophoto", "GCJ-02"])
def test_a_backdrop_lies_where_the_plan_does(corner, console, tmp_path, kind):
    """Each is red, with a green spot at one known place."""
    spot, red, green = at(4, 1), (200, 0, 0), (0, 200, 0)
    if kind == "orthophoto":
        pixels = np.full((400, 400, 3), red, np.uint8)
        pixels[195:205, 195:205] = green
        grid = rasterio.Affine(1e-6, 0, spot.lon - 2e-4, 0, -1e-6, spot.lat + 2e-4)
        with rasterio.open(
            source := tmp_path / "ortho.tif", "w", "GTiff", 400, 400, 3, "EPSG:4326", grid, "uint8"
        ) as file:
            file.write(pixels.transpose(2, 0, 1))
    else:
        shifted = china.gcj02_from_wgs84(spot)
        x, y = (
            np.array([shifted.lon / 360 + 0.5, 0.5 - np.arcsinh(np.tan(np.radians(shifted.lat))) / 2 / np.pi]) * 2**28
        )
        rows, columns = np.indices((256, 256)) + np.array([y // 256, x // 256])[:, None, None] * 256
        tile = np.where((np.hypot(rows - y, columns - x) < 4)[..., None], green, red).astype(np.uint8)
        ((source := tmp_path / "tiles") / f"20/{x // 256:.0f}").mkdir(parents=True)
        Image.fromarray(tile).save(source / f"20/{x // 256:.0f}/{y // 256:.0f}.png")
    with serving_http(corner.map, "--backdrop", source, *(["--backdrop-crs", kind] if kind == "GCJ-02" else [])) as geo:
        page = console(geo.url)
        until(lambda: page.evaluate("ground.index"))
        x, y = pixel_of(page, spot).values()
        until(
            lambda: np.allclose(
                Image.open(io.BytesIO(page.locator("#map").screenshot())).getpixel((x, y))[:3], green, atol=30
            )
        )
