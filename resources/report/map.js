// Cell scatter plot. Points are written directly to ImageData, which is fast for 100,000 cells.

const MAP = { width: 640, height: 560, margin: 24 };
const MAX_ZOOM = 32;
const FADED_COLOUR = "#e9edf0";
const HIT_RADIUS = 12;
const MAX_LABELS = 80;

class CellMap {
  constructor(x, y) {
    Object.assign(this, { x, y, order: createPermutation(x.length).filter((cell) => x[cell] > 0) });
    this.extent = [x, y].map((values) =>
      values.reduce((maximum, value) => Math.max(maximum, value), 1),
    );
    const innerSize = [MAP.width, MAP.height].map((side) => side - 2 * MAP.margin);
    this.baseScale = Math.min(innerSize[0] / this.extent[0], innerSize[1] / this.extent[1]);
    this.reset();
  }

  reset() {
    this.zoom = 1;
    this.centre = this.extent.map((length) => length / 2);
  }

  toScreenX(x) {
    return MAP.width / 2 + (x - this.centre[0]) * this.baseScale * this.zoom;
  }

  toScreenY(y) {
    return MAP.height / 2 - (y - this.centre[1]) * this.baseScale * this.zoom;
  }

  panBy(right, down) {
    const moved = [-right, down].map(
      (step, axis) => this.centre[axis] + step / this.baseScale / this.zoom,
    );
    this.centre = moved.map((coordinate, axis) =>
      Math.min(Math.max(coordinate, 0), this.extent[axis]),
    );
  }

  // Zoom by `factor`, keeping the coordinate under `point` fixed.
  zoomBy(factor, point = [MAP.width / 2, MAP.height / 2]) {
    const [right, down] = [point[0] - MAP.width / 2, point[1] - MAP.height / 2];
    this.panBy(-right, -down);
    this.zoom = Math.min(this.zoom * factor, MAX_ZOOM);
    if (this.zoom <= 1) this.reset();
    else this.panBy(right, down);
  }

  findNearestCell([screenX, screenY]) {
    let [nearestCell, minSquaredDistance] = [null, HIT_RADIUS ** 2];
    for (const cell of this.order) {
      const squaredDistance =
        (this.toScreenX(this.x[cell]) - screenX) ** 2 +
        (this.toScreenY(this.y[cell]) - screenY) ** 2;
      if (squaredDistance < minSquaredDistance)
        [nearestCell, minSquaredDistance] = [cell, squaredDistance];
    }
    return nearestCell;
  }

  // Paint missing values first or, if `focus` is set, all cells with a different code.
  paintCanvas(canvas, scale, { codes, colours, focus }) {
    const [width, height] = [MAP.width * scale, MAP.height * scale];
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(toPixel("#ffffff"));
    const isBehind = (code) => (focus === null ? code === 0 : code !== focus);
    const pixelColours = [GREY, ...colours].map((colour, code) =>
      toPixel(focus !== null && code !== focus ? FADED_COLOUR : colour),
    );
    const size = Math.min(
      Math.max(115 / Math.sqrt(this.order.length), 0.7) * this.zoom ** 0.5,
      3.5,
    );
    const [offsets, edge] = [computeDiscOffsets(size * scale, width), Math.ceil(size * scale)];
    for (const layer of [true, false]) {
      for (const cell of this.order) {
        if (isBehind(codes[cell]) !== layer) continue;
        const column = Math.round(this.toScreenX(this.x[cell]) * scale);
        const row = Math.round(this.toScreenY(this.y[cell]) * scale);
        if (Math.min(column, row, width - 1 - column, height - 1 - row) < edge) continue;
        const [centreIndex, pixelColour] = [row * width + column, pixelColours[codes[cell]]];
        for (let index = 0; index < offsets.length; index++)
          pixels[centreIndex + offsets[index]] = pixelColour;
      }
    }
    Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }

  // Create a label at each group's median coordinates.
  createLabels({ codes, labels }, selectedIndex) {
    if (labels.length > MAX_LABELS) return [];
    this.medians ??= labels.map((_, groupIndex) => {
      const cells = this.order.filter((cell) => codes[cell] === groupIndex + 1);
      return [this.x, this.y].map(
        (axis) => cells.map((cell) => axis[cell]).sort()[cells.length >> 1],
      );
    });
    const halo = { stroke: "white", "stroke-width": 5, "stroke-linejoin": "round" };
    const style = { ...halo, "paint-order": "stroke", "font-weight": 700, "text-anchor": "middle" };
    return this.medians.flatMap(([x, y], groupIndex) => {
      const position = {
        x: this.toScreenX(x),
        y: this.toScreenY(y) + 4,
        "font-size": groupIndex === selectedIndex ? 19 : 14,
      };
      return x === undefined
        ? []
        : [createSvg("text", { ...position, ...style }, labels[groupIndex])];
    });
  }
}

// Fisher-Yates shuffle with a fixed seed, so that no sample is always painted on top.
function createPermutation(count) {
  const order = new Uint32Array(count).map((_, cell) => cell);
  for (let index = count - 1, state = 1; index > 0; index--) {
    state = (state * 48271) % 2147483647;
    const swapIndex = state % (index + 1);
    [order[index], order[swapIndex]] = [order[swapIndex], order[index]];
  }
  return order;
}

function computeDiscOffsets(radius, width) {
  const [offsets, maxOffset] = [[], Math.floor(radius)];
  for (let down = -maxOffset; down <= maxOffset; down++) {
    for (let right = -maxOffset; right <= maxOffset; right++) {
      if (Math.hypot(down, right) <= radius + 0.1) offsets.push(down * width + right);
    }
  }
  return Int32Array.from(offsets);
}

function toPixel(colour) {
  const channels = [1, 3, 5].map((index) => parseInt(colour.slice(index, index + 2), 16));
  return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
}
