// @ts-check
"use strict";

const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * Sorts a table by the column under `heading`: figures from the largest, names from A, and the other way next time.
 * @param {HTMLTableCellElement} heading
 * @param {HTMLTableElement} table
 */
function sortBy(heading, table) {
  const isNumber = heading.classList.contains("number");
  const previous = heading.getAttribute("aria-sort");
  const isDescending = previous ? previous === "ascending" : isNumber;
  table.querySelectorAll("th").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");

  const body = table.tBodies[0];
  const rows = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, name: cell.textContent ?? "", value: Number(cell.dataset.value || -Number.MAX_VALUE) };
  });
  rows.sort((a, b) => (isNumber ? a.value - b.value : collator.compare(a.name, b.name)) * (isDescending ? -1 : 1));
  body.replaceChildren();
  rows.forEach(({ row }) => body.append(row));
}

for (const table of document.querySelectorAll("table")) {
  for (const heading of table.classList.contains("sortable") ? table.querySelectorAll("th") : []) {
    heading.tabIndex = 0;
    heading.addEventListener("click", () => sortBy(heading, table));
    heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading, table));
  }
}

// A named period and a pair of dates exclude each other, so choosing one clears the other.
document.querySelector("form")?.addEventListener("input", ({ target, currentTarget }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  const cleared = { period: ["start", "end"], start: ["period"], end: ["period"] }[target.name] ?? [];
  for (const name of cleared) {
    const field = /** @type {HTMLFormElement} */ (currentTarget).elements.namedItem(name);
    if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) field.value = "";
  }
});
