// Fits equations, tables and code to the page's width. Whatever must still scroll says so.
"use strict";

const SMALLEST_EQUATION = 0.75; // of its usual size
const PHONE = matchMedia("(max-width: 767px)");
const LONG_CELL = 22; // characters: a longer one takes a whole line of its stacked row
const NARROW_COLUMN = 110; // pixels

const overflows = (box, slack = 1) => box.scrollWidth > box.clientWidth + slack;

// Sets out a table's cells by row and column. One that spans several is in each of its places.
function grid(rows) {
  const places = rows.map(() => []);
  rows.forEach((row, top) => {
    for (const cell of row.cells) {
      let left = 0;
      while (places[top][left]) left++;
      for (const line of places.slice(top, top + cell.rowSpan)) {
        for (let n = 0; n < cell.colSpan; n++) line[left + n] = cell;
      }
    }
  });
  return places;
}

// Gives each cell its column's heading, and each row the cells that span into it from above.
function labelCells(table) {
  const copyOf = (cell) => [...cell.cloneNode(true).childNodes];
  const heads = grid([...(table.tHead?.rows ?? [])]);
  const rows = [...table.tBodies].flatMap((body) => [...body.rows]);
  const places = grid(rows);
  const isLong = (column) => places.some((line) => line[column]?.textContent.trim().length > LONG_CELL);
  const long = places[0]?.map((_, column) => isLong(column));
  places.forEach((line, top) => {
    const cells = line.map((cell, column) => {
      if (line[column - 1] === cell) return null;
      if (cell.parentElement !== rows[top]) {
        return Object.assign(cell.cloneNode(true), { rowSpan: 1, className: "repeated" });
      }
      cell.classList.toggle("blank", !cell.textContent.trim() && !cell.querySelector("img, audio"));
      cell.classList.toggle("long", long[column]);
      if (cell.tagName === "TH") return cell;
      const label = Object.assign(document.createElement("span"), { className: "column-name" });
      for (const head of new Set(heads.map((head) => head[column]))) {
        if (head?.textContent.trim()) label.append(...copyOf(head), " ");
      }
      cell.prepend(label);
      return cell;
    });
    rows[top].replaceChildren(...cells.filter(Boolean));
  });
  table.classList.add("labelled");
}

// Whether a cell's text runs to four lines or more in a narrow column.
function isCramped(cell) {
  const text = new Range();
  text.selectNodeContents(cell);
  const lines = text.getBoundingClientRect().height / parseFloat(getComputedStyle(cell).lineHeight);
  return cell.clientWidth < NARROW_COLUMN && lines > 3.5;
}

// A table that is too wide is set tighter. On a phone, if that fails, it becomes a list of its rows.
function fitTable(table) {
  table.classList.remove("tight", "stacked");
  table.classList.toggle("tight", overflows(table.parentElement));
  if (!PHONE.matches) return;
  if (!overflows(table.parentElement) && ![...table.querySelectorAll("td")].some(isCramped)) return;
  if (!table.classList.contains("labelled")) labelCells(table);
  table.classList.remove("tight");
  table.classList.add("stacked");
}

function fitEquation(box) {
  const formula = box.querySelector("mjx-math");
  formula.style.fontSize = "";
  const scale = (box.clientWidth - 2) / formula.getBoundingClientRect().width;
  if (box.clientWidth && scale < 1) formula.style.fontSize = `${Math.max(scale, SMALLEST_EQUATION)}em`;
}

function markScrolling(box) {
  const scrolls = overflows(box, box.matches("span.math") ? 8 : 1); // an accent may overhang
  box.classList.toggle("scrolls", scrolls);
  if (scrolls) box.tabIndex = 0;
}

function fitAll() {
  const all = (selector) => document.querySelectorAll(`article :is(${selector})`);
  all("table").forEach(fitTable);
  all("mjx-container[display]").forEach(fitEquation);
  all("mjx-container[display], span.math, pre, .output, :has(> table)").forEach(markScrolling);
}

addEventListener("load", async () => {
  const article = document.querySelector(".bd-article-container");
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitAll();
  // Fitting moves whatever a link led to.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
    document.querySelector(":target")?.scrollIntoView({ behavior: "instant" });
  }
  let width = article.clientWidth;
  new ResizeObserver(() => {
    if (width !== (width = article.clientWidth)) requestAnimationFrame(fitAll);
  }).observe(article);
  article.addEventListener("toggle", fitAll, true);
  document.documentElement.dataset.fitted = "";
});
