// Figure export as SVG with editable text, or as PNG.

const PNG_SCALE = 4; // 384 dpi
const MAX_PNG_SIDE = 16000; // browser limit on canvas size

// `getImage` returns an SVG's data URL, width and height.
function createSaveButtons(getName, getImage) {
  const createButton = (format, toBlob) =>
    createHtml(
      "button",
      { click: async () => downloadBlob(await toBlob(getImage()), getName(), format) },
      format,
    );
  return createHtml(
    "span",
    { class: "saving" },
    "Save",
    createButton("SVG", toSvgBlob),
    createButton("PNG", toPngBlob),
  );
}

function serialiseSvg(figure) {
  const { width, height } = figure.viewBox.baseVal;
  const sized = populateElement(figure.cloneNode(true), { width, height }, []);
  const bytes = new TextEncoder().encode(new XMLSerializer().serializeToString(sized));
  const binary = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  return { dataUrl: `data:image/svg+xml;base64,${btoa(binary)}`, width, height };
}

function toSvgBlob({ dataUrl }) {
  return new Blob([fromBase64(dataUrl.split(",")[1])], { type: "image/svg+xml" });
}

async function toPngBlob({ dataUrl, width, height }) {
  const image = createHtml("img", { src: dataUrl });
  await image.decode();
  const scale = Math.min(PNG_SCALE, MAX_PNG_SIDE / Math.max(width, height));
  const canvas = createHtml("canvas", { width: width * scale, height: height * scale });
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

function downloadBlob(blob, name, format) {
  const stem = name
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .replace(/^-|-$/g, "");
  const link = createHtml("a", { href: URL.createObjectURL(blob) });
  link.download = `${truncateText(stem, 100)}.${format.toLowerCase()}`;
  link.click();
}

function joinAncestorHeadings(node) {
  const section = node.parentElement.closest("section, details");
  return section ? `${joinAncestorHeadings(section)} ${section.firstElementChild.textContent}` : "";
}

for (const figure of document.querySelectorAll("figure.plot")) {
  const image = figure.querySelector("img");
  const [width, height] = ["width", "height"].map((side) => Number(image.getAttribute(side)));
  const number = [...figure.parentElement.querySelectorAll(":scope > .plot")].indexOf(figure) + 1;
  const getImage = () => ({ dataUrl: image.src, width, height });
  const getName = () => `${joinAncestorHeadings(figure)} ${number}`;
  figure.querySelector("figcaption").prepend(createSaveButtons(getName, getImage));
}
