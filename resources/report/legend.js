// Colour legends for the page and for exported figures.

const RAMP = { left: 10, width: 260, height: 48 };
const LEGEND_GRID = { columns: 4, height: 18 };

// Return the non-empty groups, with the missing-value group last.
function listGroups({ codes, labels, colours, absent }) {
  const usedCodes = new Set(codes);
  const groups = labels.map((label, index) => ({ label, colour: colours[index], code: index + 1 }));
  return [...groups, { label: absent, colour: GREY, code: 0 }].filter(({ code }) =>
    usedCodes.has(code),
  );
}

function createLegendButtons(colouring, onSelect) {
  return listGroups(colouring).map(({ label, colour, code }) => {
    const dot = createHtml("i", { class: "dot", style: `background: ${colour}` });
    const state = { "aria-pressed": code === colouring.focus, click: () => onSelect(code) };
    return createHtml("button", state, dot, label);
  });
}

function createLegendSvg(colouring) {
  const { marks, height } = colouring.labels
    ? createCategoryMarks(colouring)
    : createRampMarks(colouring);
  const title = createSvg("text", { x: RAMP.left, y: 12, "font-weight": 700 }, colouring.name);
  return createDrawing(MAP.width, height, title, ...marks);
}

function createCategoryMarks(colouring) {
  const groups = listGroups(colouring);
  const marks = groups.flatMap(({ label, colour }, index) => {
    const x = RAMP.left + ((index % LEGEND_GRID.columns) * MAP.width) / LEGEND_GRID.columns;
    return createLegendEntry(
      x,
      30 + Math.floor(index / LEGEND_GRID.columns) * LEGEND_GRID.height,
      colour,
      truncateText(label, 24),
    );
  });
  return {
    marks,
    height: 22 + Math.ceil(groups.length / LEGEND_GRID.columns) * LEGEND_GRID.height,
  };
}

function createRampMarks(colouring) {
  const { colours, codes, absent } = colouring;
  const step = RAMP.width / colours.length;
  const marks = colours.map((fill, index) =>
    createSvg("rect", { x: RAMP.left + index * step, y: 19, width: step + 0.5, height: 11, fill }),
  );
  ["start", "middle", "end"].forEach((anchor, index) => {
    const position = { x: RAMP.left + (index * RAMP.width) / 2, y: 44, "text-anchor": anchor };
    marks.push(createSvg("text", position, formatNumber(interpolateValue(colouring, index / 2))));
  });
  if (codes.includes(0))
    marks.push(...createLegendEntry(RAMP.left + RAMP.width + 24, 29, GREY, absent));
  return { marks, height: RAMP.height };
}

function createLegendEntry(x, y, fill, label) {
  const dot = createSvg("circle", { cx: x + 5, cy: y - 4, r: 5, fill });
  return [dot, createSvg("text", { x: x + 15, y }, label)];
}
