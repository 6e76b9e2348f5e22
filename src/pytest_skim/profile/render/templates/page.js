"use strict";

// Tables: a click on a heading sorts by it, and another reverses the order.
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const numeric = heading.classList.contains("number");
    const current = heading.getAttribute("aria-sort");
    const descending = current ? current === "ascending" : numeric;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

    const order = (a, b) => (numeric ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent));
    const body = heading.closest("table").tBodies[0];
    const cell = (row) => row.cells[heading.cellIndex];
    body.append(...[...body.rows].sort((a, b) => order(cell(a), cell(b)) * (descending ? -1 : 1)));
  });
}

// The import tree. Names are only ever set as text.
const ROW_HEIGHT = 20;
const LEVELS = 12;
const NARROWEST = 0.002;
const { tree, colours } = JSON.parse(document.getElementById("data").textContent);
const container = document.getElementById("tree");
const caption = document.getElementById("tree-caption");

function describe([name, where, , seconds]) {
  return `${name}: ${(seconds * 1000).toFixed(1)} ms` + (where ? `, imported at ${where}` : "");
}

function addBox(path, left, width) {
  const node = path.at(-1);
  const [name, , phase] = node;
  const box = document.createElement("button");
  box.textContent = width > 0.025 ? name : "";
  box.title = describe(node);
  Object.assign(box.style, {
    left: `${left * 100}%`,
    width: `${width * 100}%`,
    top: `${(path.length - 1) * ROW_HEIGHT}px`,
    background: `color-mix(in srgb, ${colours[phase] ?? colours.profiler} 60%, white)`,
  });
  box.addEventListener("click", () => zoom(path));
  box.addEventListener("mouseenter", () => (caption.textContent = box.title));
  return container.appendChild(box);
}

// Draws the last node of `path` and those below it, and returns the number of rows used.
function addSubtree(path, left, width, levels) {
  addBox(path, left, width);
  const [, , , seconds, children] = path.at(-1);
  let rows = path.length;
  for (const child of levels > 1 ? children : []) {
    const share = (width * child[3]) / seconds;
    if (share >= NARROWEST) rows = Math.max(rows, addSubtree([...path, child], left, share, levels - 1));
    left += share;
  }
  return rows;
}

function zoom(path) {
  container.replaceChildren();
  for (let length = 1; length < path.length; length++) addBox(path.slice(0, length), 0, 1).className = "above";
  container.style.height = `${addSubtree(path, 0, 1, LEVELS) * ROW_HEIGHT}px`;
  caption.textContent = describe(path.at(-1));
}

zoom([tree]);
