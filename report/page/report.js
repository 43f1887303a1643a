"use strict";

const PRINTED_ROWS = 120;
const collator = new Intl.Collator("en", { numeric: true });

// A click sorts up, a second down, and a third restores the given order. Empty cells stay last.
function makeSortable(table, onSorted) {
  const body = table.tBodies[0];
  const given = [...body.rows];
  const heads = [...table.tHead.rows[0].cells];
  heads.forEach((head, column) => head.addEventListener("click", () => {
    const order = { null: "ascending", ascending: "descending" }[head.getAttribute("aria-sort")];
    heads.forEach(other => other.removeAttribute("aria-sort"));
    let rows = given;
    if (order) {
      head.setAttribute("aria-sort", order);
      rows = sorted(given, column, head.classList.contains("words"), order === "ascending" ? 1 : -1);
    }
    body.replaceChildren(...rows);
    onSorted();
  }));
}

// The figures of a failed run stop early, so it must not pass for the smallest or the fastest.
function sorted(rows, column, words, sign) {
  if (words) {
    return [...rows].sort((a, b) => sign * collator.compare(a.cells[column].textContent, b.cells[column].textContent));
  }
  const keyed = rows.map(row => {
    const value = row.cells[column].dataset.v;
    return { row, value: Number(value ?? 0), rank: (value === undefined) * 2 + row.classList.contains("failed") };
  });
  return keyed.sort((a, b) => a.rank - b.rank || sign * (a.value - b.value)).map(item => item.row);
}

const runs = document.querySelector("#runs table");
const filters = document.getElementById("filters");
const hasCases = runs.tHead.rows[0].cells[0].textContent === "case";
const textOf = new Map([...runs.tBodies[0].rows].map(row =>
  [row, [...row.querySelectorAll(".words")].map(cell => cell.textContent).join(" ").toLowerCase()]));

function applyFilters() {
  const words = document.getElementById("search").value.toLowerCase().split(/\s+/).filter(word => word && word !== "-");
  const hidden = [...filters.querySelectorAll(":checked")].map(box => box.value);
  const grouped = hasCases && !runs.tHead.querySelector("[aria-sort]");
  let shown = 0;
  let previousCase;
  for (const row of runs.tBodies[0].rows) {
    const text = textOf.get(row);
    row.hidden = hidden.some(name => row.classList.contains(name)) ||
      words.some(word => word.startsWith("-") ? text.includes(word.slice(1)) : !text.includes(word));
    if (row.hidden) continue;
    const sameCase = row.cells[0].textContent === previousCase;
    previousCase = row.cells[0].textContent;
    row.classList.toggle("starts", grouped && !sameCase && shown > 0);
    row.classList.toggle("continues", hasCases && sameCase);
    row.classList.toggle("unprinted", ++shown > PRINTED_ROWS);
  }
  document.getElementById("count").textContent = `${shown} of ${textOf.size} runs`;
  const printed = Math.min(shown, PRINTED_ROWS);
  document.getElementById("print-note").textContent =
    printed < textOf.size ? `Printed: ${printed} of ${textOf.size} runs, as they were sorted and filtered.` : "";
}

for (const table of document.querySelectorAll("table")) {
  makeSortable(table, table === runs ? applyFilters : () => {});
}
filters.addEventListener("input", applyFilters);
filters.hidden = false;
applyFilters();
