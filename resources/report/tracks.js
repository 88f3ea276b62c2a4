// Per-cluster coverage tracks at one locus.

const TRACKS = {
  width: 360,
  row: 15,
  steps: 50,
  geneLine: 17,
  characterWidth: 5.6,
  maxLabelLength: 16,
};

async function createTracksSvg(locus) {
  const heights = await unpackIntegers(locus.heights);
  const titles = locus.titles.map((title) => truncateText(title, TRACKS.maxLabelLength));
  const left = 8 + TRACKS.characterWidth * Math.max(...titles.map((title) => title.length));
  const [start, end] = locus.span;
  const toScreenX = (fraction) => left + fraction * (TRACKS.width - left - 2);
  const binCount = heights.length / titles.length;

  const rows = titles.flatMap((title, row) => {
    const baseline = (row + 1) * TRACKS.row;
    const outline = Array.from(
      heights.subarray(row * binCount, (row + 1) * binCount),
      (height, index) => {
        const top = baseline - (0.93 * TRACKS.row * height) / TRACKS.steps;
        return `V${top.toFixed(1)}H${toScreenX((index + 1) / binCount).toFixed(1)}`;
      },
    );
    const style = { fill: locus.colours[row], stroke: locus.colours[row], "stroke-width": 0.4 };
    const weight = row === locus.selectedRow ? 700 : 400;
    const band = {
      y: baseline - TRACKS.row,
      width: TRACKS.width,
      height: TRACKS.row,
      fill: "#eef2f5",
    };
    return [
      ...(row === locus.selectedRow ? [createSvg("rect", band)] : []),
      createSvg("path", { d: `M${left} ${baseline}${outline.join("")}V${baseline}Z`, ...style }),
      createSvg(
        "text",
        { x: left - 4, y: baseline - 3, "text-anchor": "end", "font-weight": weight },
        title,
      ),
    ];
  });

  const geneTop = titles.length * TRACKS.row + 6;
  const genes = locus.genes.flatMap((gene) => {
    const y = geneTop + gene.line * TRACKS.geneLine;
    const [x1, x2, x] = [gene.start, gene.end, gene.middle].map((base) =>
      toScreenX((base - start) / (end - start)),
    );
    const line = createSvg("line", {
      x1,
      x2,
      y1: y,
      y2: y,
      stroke: TEXT_COLOUR,
      "stroke-width": 2,
    });
    return [line, createSvg("text", { x, y: y + 11, "text-anchor": "middle" }, gene.label)];
  });
  const lines = Math.max(0, ...locus.genes.map((gene) => gene.line + 1));
  const bottom = geneTop + lines * TRACKS.geneLine + 8;
  const position = { x: toScreenX(0.5), y: bottom, "text-anchor": "middle", fill: "#5d6b7a" };
  const marks = createSvg(
    "g",
    { "font-size": 10 },
    ...rows,
    ...genes,
    createSvg("text", position, locus.scale),
  );
  return createDrawing(TRACKS.width, bottom + 4, marks);
}
