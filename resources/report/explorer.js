// The explorer's controls. Colouring 0 is always the cluster assignment.

const SCREEN_SCALE = 2;
const MIN_DRAG_PIXELS = 4;

class Explorer {
  constructor(figure) {
    this.figure = figure;
    this.content = JSON.parse(this.findElement("script").textContent);
    this.cluster = 0;
  }

  findElement(selector) {
    return this.figure.querySelector(selector);
  }

  async start() {
    this.fillMenus();
    this.clusters = await this.loadColouring(0);
    this.colouring = this.clusters;
    await this.showCluster(0);
    await this.selectLayout(0);
    this.listenToControls();
    this.listenToMap(this.findElement("canvas"));
  }

  fillMenus() {
    const { colourings, layouts, clusters } = this.content;
    const groups = new Map();
    colourings.forEach(({ name, label = name, list = "Cells" }, index) => {
      if (!groups.has(list)) groups.set(list, createHtml("optgroup", { label: list }));
      groups.get(list).append(new Option(label, index));
    });
    this.findElement(".colouring").append(...groups.values());
    this.findElement(".layout").append(
      ...layouts.map(({ name }, index) => new Option(name, index)),
    );
    this.findElement(".layout").hidden = layouts.length === 1;
    this.findElement(".cluster").append(
      ...clusters.map(({ title }, index) => new Option(title, index)),
    );
    this.findElement(".names").replaceWith(
      populateElement(createDrawing(MAP.width, MAP.height), { class: "names" }, []),
    );
  }

  async loadColouring(index) {
    const colouring = this.content.colourings[index];
    const colours = colouring.colours ?? this.content.ramps[colouring.ramp];
    return {
      ...colouring,
      index,
      colours,
      codes: await unpackIntegers(colouring.codes),
      focus: null,
    };
  }

  async selectLayout(index) {
    this.figure.setAttribute("aria-busy", true);
    const { x, y } = this.content.layouts[index];
    this.map = new CellMap(await unpackIntegers(x), await unpackIntegers(y));
    this.updateView();
  }

  async colourBy(index) {
    this.figure.setAttribute("aria-busy", true);
    this.findElement(".colouring").value = index;
    const colouring = await this.loadColouring(index);
    if (Number(this.findElement(".colouring").value) !== index) return; // superseded
    this.colouring = colouring;
    this.updateView();
  }

  async showCluster(index) {
    this.cluster = this.findElement(".cluster").value = index;
    const elements = await createPanelElements(this.content.clusters[index], (colouringIndex) =>
      this.colourBy(colouringIndex),
    );
    if (this.cluster === index) this.findElement(".evidence").replaceChildren(...elements);
  }

  async selectCluster(index) {
    if (this.colouring.index === 0) this.colouring.focus = index + 1;
    await this.showCluster(index);
    this.updateView();
  }

  toggleFocus(code) {
    const isNew = code !== null && code !== this.colouring.focus;
    this.colouring.focus = isNew ? code : null;
    if (isNew && this.colouring.index === 0) this.selectCluster(code - 1);
    else this.updateView();
  }

  updateView() {
    const colouring = this.colouring;
    const legend = colouring.labels
      ? createLegendButtons(colouring, (code) => this.toggleFocus(code))
      : [createLegendSvg(colouring)];
    this.findElement(".legend").replaceChildren(...legend);
    for (const button of this.figure.querySelectorAll("[data-colouring]")) {
      button.setAttribute("aria-pressed", Number(button.dataset.colouring) === colouring.index);
    }
    this.drawMap();
    this.figure.setAttribute("aria-busy", false);
  }

  drawMap() {
    this.map.paintCanvas(this.findElement("canvas"), SCREEN_SCALE, this.colouring);
    this.findElement(".names").replaceChildren(
      ...this.map.createLabels(this.clusters, this.cluster),
    );
  }

  exportImage() {
    const pointsUrl = this.map
      .paintCanvas(createHtml("canvas"), PNG_SCALE, this.colouring)
      .toDataURL();
    const legend = createLegendSvg(this.colouring);
    const elements = [
      createSvg("image", { href: pointsUrl, width: MAP.width, height: MAP.height }),
      createSvg("svg", { height: MAP.height }, ...this.map.createLabels(this.clusters, null)),
      createSvg("g", { transform: `translate(0 ${MAP.height})` }, ...legend.children),
    ];
    return serialiseSvg(
      createDrawing(MAP.width, MAP.height + legend.viewBox.baseVal.height, ...elements),
    );
  }

  listenToControls() {
    const menus = {
      colouring: this.colourBy,
      layout: this.selectLayout,
      cluster: this.selectCluster,
    };
    for (const [name, handler] of Object.entries(menus)) {
      this.findElement(`.${name}`).onchange = ({ target }) =>
        handler.call(this, Number(target.value));
    }
    const count = this.content.clusters.length;
    [count - 1, 1].forEach((step, index) => {
      this.findElement(".step").children[index].onclick = () =>
        this.selectCluster((this.cluster + step) % count);
    });
    [2, 0.5, 0].forEach((factor, index) => {
      this.findElement(".zoom").children[index].onclick = () => this.zoomBy(factor);
    });
    const getName = () => `${joinAncestorHeadings(this.figure)} ${this.colouring.name}`;
    this.findElement(".controls").append(createSaveButtons(getName, () => this.exportImage()));
  }

  zoomBy(factor, point) {
    this.map.zoomBy(factor, point);
    this.drawMap();
  }

  listenToMap(canvas) {
    const toMapUnits = (length) => (length * MAP.width) / canvas.clientWidth;
    const getPoint = (event) => [event.offsetX, event.offsetY].map(toMapUnits);
    let dragDistance = 0;
    canvas.onpointerdown = (event) => {
      dragDistance = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return this.showTooltip(this.map.findNearestCell(getPoint(event)));
      dragDistance += Math.hypot(event.movementX, event.movementY);
      this.map.panBy(toMapUnits(event.movementX), toMapUnits(event.movementY));
      this.drawMap();
    };
    canvas.onpointerleave = () => this.showTooltip(null);
    canvas.ondblclick = (event) => this.zoomBy(2, getPoint(event));
    canvas.onclick = (event) => {
      if (dragDistance >= MIN_DRAG_PIXELS) return;
      const cell = this.map.findNearestCell(getPoint(event));
      if (cell === null) this.toggleFocus(null);
      else this.selectCluster(this.clusters.codes[cell] - 1);
    };
  }

  showTooltip(cell) {
    const { colouring, clusters, content } = this;
    if (cell === null) return this.findElement(".map output").replaceChildren();
    const labels = [`Cluster ${content.clusters[clusters.codes[cell] - 1].title}`];
    if (colouring.index > 0) labels.push(formatCode(colouring, colouring.codes[cell]));
    this.findElement(".map output").replaceChildren(labels.join(" · "));
  }
}

for (const figure of document.querySelectorAll(".explorer")) await new Explorer(figure).start();
