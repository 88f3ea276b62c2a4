// Sorting and searching tables.

const MIN_SEARCHABLE_ROWS = 6;
const collator = new Intl.Collator("en", { numeric: true });

function sortByColumn(heading, body) {
  const isAscending = heading.getAttribute("aria-sort") !== "ascending";
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  const parseNumber = (text) => Number(text.replaceAll(",", "").replace("inf", "Infinity"));
  const isNumeric = heading.classList.contains("number");
  const compare = isNumeric
    ? (first, second) => parseNumber(first) - parseNumber(second)
    : collator.compare;
  const rows = Array.from(body.rows, (row) => [row.cells[heading.cellIndex].textContent, row]);
  // Missing values sort last in both directions.
  const isMissing = (text) => text === (isNumeric ? "NA" : "");
  const sign = isAscending ? 1 : -1;
  rows.sort(
    ([first], [second]) => isMissing(first) - isMissing(second) || sign * compare(first, second),
  );
  body.append(...rows.map(([, row]) => row));
}

function createSearchBox(body) {
  const totalText = `${body.rows.length} rows`;
  const count = createHtml("output", {}, totalText);
  const filterRows = ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of body.rows) {
      const text = Array.from(row.cells, (cell) => cell.textContent)
        .join(" ")
        .toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    const matchCount = body.querySelectorAll("tr:not([hidden])").length;
    count.value = words.length ? `${matchCount} of ${totalText}` : totalText;
  };
  const labels = { placeholder: "Search", "aria-label": "Search this table" };
  const box = createHtml("input", { type: "search", input: filterRows, ...labels });
  return createHtml("div", { class: "search" }, box, count);
}

for (const figure of document.querySelectorAll("figure.table")) {
  const body = figure.querySelector("tbody");
  for (const heading of body.rows.length > 1 ? figure.querySelectorAll("th") : []) {
    heading.append(
      createHtml("button", { click: () => sortByColumn(heading, body) }, ...heading.childNodes),
    );
  }
  if (body.rows.length >= MIN_SEARCHABLE_ROWS) figure.prepend(createSearchBox(body));
}
