// The plan: alleys, walls and places on one canvas, and what is happening on another.
const ALLEY_M = 2.4, DETAIL_PX_A_METRE = 3, MARGIN = 0.3;
const plane = planeAt(SETTINGS.origin);
const map = mapOver("map", SETTINGS.backdrop, "v1/backdrop/{z}/{x}/{y}", { minZoom: 12, zoomAnimation: false });
const latLng = ({ lat, lon }) => L.latLng(lat, lon);
map.setView(latLng(SETTINGS.origin), 19);

// It reaches beyond the window and moves with the map, so a drag draws nothing until it ends.
class Sheet {
  constructor(draw) {
    this.draw = draw;
    this.canvas = map.getPane("overlayPane").appendChild(element("canvas", { style: "position: absolute; pointer-events: none" }));
    map.on("moveend zoom resize", () => this.paint());
  }

  paint() {
    this.waiting ||= requestAnimationFrame(() => { this.waiting = 0; this.paintNow(); });
  }

  paintNow() {
    const { canvas } = this, size = map.getSize(), margin = size.multiplyBy(MARGIN).round(), whole = size.add(margin.multiplyBy(2));
    const pen = canvas.getContext("2d"), ratio = Math.min(2, devicePixelRatio);
    if (canvas.width !== Math.round(whole.x * ratio) || canvas.height !== Math.round(whole.y * ratio)) {
      Object.assign(canvas, { width: Math.round(whole.x * ratio), height: Math.round(whole.y * ratio) });
      Object.assign(canvas.style, { width: `${whole.x}px`, height: `${whole.y}px` });
    }
    L.DomUtil.setPosition(canvas, map.containerPointToLayerPoint(margin.multiplyBy(-1)));
    pen.setTransform(ratio, 0, 0, ratio, ratio * margin.x, ratio * margin.y);
    Object.assign(pen, { lineCap: "round", lineJoin: "round" }).clearRect(-margin.x, -margin.y, whole.x, whole.y);
    // Within a window, metres on the plan go to pixels linearly.
    const middle = plane.point({ lat: map.getCenter().lat, lon: map.getCenter().lng });
    const [at, east, north] = [[0, 0], [1, 0], [0, 1]].map(([x, y]) => map.project(latLng(plane.place([middle[0] + x, middle[1] + y]))));
    const centre = map.layerPointToContainerPoint(at.subtract(map.getPixelOrigin())), right = east.subtract(at), up = north.subtract(at);
    const pixel = ([x, y]) => [centre.x + (x - middle[0]) * right.x + (y - middle[1]) * up.x, centre.y + (x - middle[0]) * right.y + (y - middle[1]) * up.y];
    this.draw({
      pen, pixel, size, scale: right.x, labeller: new Labeller(pen),
      isSeen: ([x, y], slack = 0) => x > -margin.x - slack && y > -margin.y - slack && x < size.x + margin.x + slack && y < size.y + margin.y + slack,
      stroke(lines, strokeStyle, lineWidth, dashes = []) {
        Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
        for (const line of lines) line.forEach((point, number) => pen[number ? "lineTo" : "moveTo"](...pixel(point)));
        pen.setLineDash(dashes);
        pen.stroke();
        pen.setLineDash([]);
      },
      disc([x, y], radius, fillStyle) {
        Object.assign(pen, { fillStyle }).beginPath();
        pen.arc(x, y, radius, 0, 7);
        pen.fill();
      },
    });
  }
}

const ground = {
  index: null, stretches: [], days: 0, tiles: new Map(), fetching: new Set(),

  async load() {
    const isFirst = !this.index, [index, alleys] = await Promise.all([call("plan"), call("alleys")]);
    Object.assign(this, { index, days: alleys.days, stretches: alleys.stretches.map((each, number) => ({ ...each, number, line: pointsOf(each.line_dm) })) });
    if (isFirst) this.fit();
    this.sheet.paint();
    page.paint();
  },

  fit(points = this.stretches.flatMap((each) => each.line)) {
    if (points.length) map.fitBounds(L.latLngBounds(points.map((point) => latLng(plane.place(point)))), { padding: [30, 30], maxZoom: 22, animate: false });
  },

  fetchTile(key) {
    if (this.fetching.has(key) || this.fetching.size >= 3) return;
    const revision = this.index.tiles_revision;
    this.fetching.add(key);
    call(`plan/${key}`, { timeoutS: 30 })
      .then((tile) => this.tiles.set(key, { revision, labels: tile.labels, walls: tile.walls.map((line) => pointsOf(line.points_dm)) }), () => sleep(2))
      .finally(() => { this.fetching.delete(key); this.sheet.paint(); });
  },

  // Those in view, the nearest to its middle first.
  seenTiles({ pixel, isSeen, scale, size }) {
    const side = this.index.tile_side_m, seen = [];
    for (let at = 0; at < this.index.tiles.length; at += 2) {
      const [x, y] = this.index.tiles.slice(at, at + 2), middle = pixel([(x + 0.5) * side, (y + 0.5) * side]);
      if (isSeen(middle, 0.8 * side * scale)) seen.push([Math.hypot(middle[0] - size.x / 2, middle[1] - size.y / 2), `${x}/${y}`]);
    }
    const keys = seen.sort((a, b) => a[0] - b[0]).map(([, key]) => key);
    for (const key of keys) if (this.tiles.get(key)?.revision !== this.index.tiles_revision) this.fetchTile(key);
    return keys.map((key) => this.tiles.get(key)).filter(Boolean);
  },

  draw(view) {
    if (!this.index) return;
    const { stroke, pixel, isSeen, scale, labeller } = view;
    const lines = this.stretches.filter((each) => isSeen(pixel(each.line[0]), 30 * scale)).map((each) => each.line);
    stroke(lines, SETTINGS.backdrop ? "#ffffff99" : "#fff", Math.max(1.5, ALLEY_M * scale));
    if (scale < DETAIL_PX_A_METRE) return;
    const tiles = this.seenTiles(view);
    stroke(tiles.flatMap((tile) => tile.walls), "#454c54", 1.5);
    for (const label of tiles.flatMap((tile) => tile.labels)) {
      const at = pixel([label.east_dm / 10, label.north_dm / 10]);
      if (isSeen(at)) labeller.place(label, ...at, scale);
    }
  },
};
ground.sheet = new Sheet((view) => ground.draw(view));

// Each part of the page adds what it has to draw. A pin is { place, label, colour, shape, radiusM, headingDeg }.
const overlay = {
  drawers: [], pinners: [], labelled: [],

  drawPin({ pen, disc, scale }, pin, [x, y]) {
    if (pin.radiusM) disc([x, y], pin.radiusM * scale, `${pin.colour}33`);
    Object.assign(pen, { fillStyle: pin.colour, strokeStyle: "#fff", lineWidth: 2 }).beginPath();
    const [sin, cos] = [Math.sin, Math.cos].map((of) => of((pin.headingDeg ?? 0) * Math.PI / 180));
    const corners = { arrow: [[0, 13], [9, -9], [0, -4], [-9, -9]], diamond: [[0, 11], [11, 0], [0, -11], [-11, 0]], flag: [[0, 0], [9, 15], [0, 24], [-9, 15]] }[pin.shape];
    if (corners) for (const [right, forward] of corners) pen.lineTo(x + right * cos + forward * sin, y + right * sin - forward * cos);
    else pen.arc(x, y, 8, 0, 7);
    pen.closePath();
    pen.fill();
    pen.stroke();
    if (pin.shape === "ring") disc([x, y], 4, "#fff");
  },

  // A label takes the nearest free spot round its pin, with a line to it.
  label({ pen, labeller, size }, text, colour, [x, y]) {
    const width = pen.measureText(text).width + 8;
    for (const reach of [16, 34, 52, 70, 88]) {
      for (const [right, down] of [[1, 0], [-1, 0], [0, 1], [0, -1.3], [0.8, 0.8], [-0.8, 0.8], [0.8, -0.8], [-0.8, -0.8]]) {
        const end = [x + right * reach, y + down * reach], middle = [end[0] + Math.sign(right) * width / 2, end[1] + (right ? 0 : Math.sign(down) * 9)];
        const isCut = x > 0 && x < size.x && (middle[0] < width / 2 || middle[0] > size.x - width / 2);
        if (isCut || !labeller.claim(...middle, width, 19)) continue;
        Object.assign(pen, { strokeStyle: colour, lineWidth: 1, fillStyle: "#fff" }).beginPath();
        pen.moveTo(x, y);
        pen.lineTo(...end);
        pen.stroke();
        pen.fillRect(middle[0] - width / 2, middle[1] - 9, width, 18);
        labeller.write(text, ...middle, colour);
        return this.labelled.push({ text, box: labeller.taken.at(-1) });
      }
    }
    return false;
  },

  draw(view) {
    for (const drawer of this.drawers) drawer(view);
    const pins = this.pinners.flatMap((pinner) => pinner()).map((pin) => ({ ...pin, at: view.pixel(plane.point(pin.place)) })).filter((pin) => view.isSeen(pin.at));
    for (const pin of [...pins].reverse()) this.drawPin(view, pin, pin.at);
    view.labeller.taken = pins.map(({ at: [x, y] }) => [x - 9, y - 9, x + 9, y + 9]);
    view.pen.font = "600 13px system-ui";
    this.labelled = [];
    // A crowd has one label, which says how many more it holds.
    const crowds = [];
    for (const pin of pins.filter((each) => each.label)) {
      const crowd = pin.isCrew && crowds.find(([first]) => first.isCrew && Math.hypot(first.at[0] - pin.at[0], first.at[1] - pin.at[1]) < 36);
      if (crowd) crowd.push(pin);
      else if (!crowds.some(([first]) => first.label === pin.label && first.place.lat === pin.place.lat)) crowds.push([pin]);
    }
    for (const crowd of crowds) {
      const named = crowd.slice(0, crowd.length > 3 ? 1 : 3), more = crowd.length - named.length;
      for (const pin of named) this.label(view, pin.label.slice(0, 24) + (more ? ` +${more}` : ""), pin.colour, pin.at);
    }
  },
};
overlay.sheet = new Sheet((view) => overlay.draw(view));
page.painters.push(() => overlay.sheet.paint());

function bringIntoView(place) {
  if (!map.getBounds().pad(-0.1).contains(latLng(place)) || map.getZoom() < 19) map.setView(latLng(place), Math.max(20, map.getZoom()), { animate: false });
}

// `pick` is given each point that is chosen on the plan, by the pointer or by the keyboard.
function onPick(pick) {
  map.on("click", ({ latlng }) => pick({ lat: latlng.lat, lon: latlng.wrap().lng }));
  $("map").addEventListener("keydown", (event) => event.key === "Enter" && pick({ lat: map.getCenter().lat, lon: map.getCenter().wrap().lng }));
}

$("zoom-in").onclick = () => map.zoomIn();
$("zoom-out").onclick = () => map.zoomOut();
$("fit").onclick = () => ground.fit();
