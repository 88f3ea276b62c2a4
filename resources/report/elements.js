// DOM construction. Text is inserted only as text nodes and attributes, never parsed as HTML.

const TEXT_COLOUR = "#1d2733";
const GREY = "#c3cad1";

function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

function createHtml(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

function createSvg(tag, attributes = {}, ...children) {
  return populateElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );
}

function createDrawing(width, height, ...children) {
  const font = {
    "font-family": "Arial, Helvetica, sans-serif",
    "font-size": 12,
    fill: TEXT_COLOUR,
  };
  return createSvg("svg", { viewBox: `0 0 ${width} ${height}`, ...font }, ...children);
}

function truncateText(text, maxLength) {
  const characters = [...text];
  return characters.length > maxLength ? characters.slice(0, maxLength - 1).join("") + "…" : text;
}

// Format setting names in notices as code.
for (const line of document.querySelectorAll("aside li")) {
  const tokens = line.textContent.split(/\b([a-z]+(?:\.[a-z_]+)+)\b/);
  line.replaceChildren(
    ...tokens.map((token, index) => (index % 2 ? createHtml("code", {}, token) : token)),
  );
}
