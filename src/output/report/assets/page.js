"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const hiddenFamilies = new Set();

// Controls are added here, so that the page reads as plain tables without scripts.
function asButton(cell, onClick) {
  const button = document.createElement("button");
  button.type = "button";
  button.append(...cell.childNodes);
  button.addEventListener("click", () => onClick(button));
  cell.append(button);
  return button;
}

function makePressable(shape, label, onPress) {
  shape.setAttribute("role", "button");
  shape.setAttribute("aria-label", label);
  shape.addEventListener("click", onPress);
  shape.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      onPress();
    }
  });
}

function sortBy(table, heading) {
  const isNumber = heading.classList.contains("number");
  const current = heading.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : isNumber;
  all("th", table).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const cell = (body) => body.rows[0].cells[heading.cellIndex];
  const isUnknown = (body) => isNumber && cell(body).dataset.value === undefined;
  const compare = (a, b) => (isNumber ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent));
  const order = (a, b) => isUnknown(a) - isUnknown(b) || (descending ? -1 : 1) * compare(cell(a), cell(b)) || 0;
  table.append(...[...table.tBodies].sort(order));
}

function filterRows() {
  for (const search of all("input[type=search]")) {
    const section = search.closest("section");
    const words = search.value.toLowerCase().split(/\s+/);
    const bodies = all("tbody", section);
    for (const body of bodies) {
      const text = body.textContent.toLowerCase();
      body.hidden = hiddenFamilies.has(body.dataset.family) || !words.every((word) => text.includes(word));
    }
    const shown = bodies.filter((body) => !body.hidden).length;
    section.querySelector("output").textContent = shown < bodies.length ? `${shown} of ${bodies.length} rows` : "";
  }
}

function setOpen(body, open) {
  body.querySelector(".details").hidden = !open;
  body.querySelector("button").setAttribute("aria-expanded", open);
}

function setUpTree(table) {
  const bodies = [...table.tBodies];
  const depth = (body) => Number(body?.dataset.depth ?? 0);
  const refresh = () => {
    let closedAt = Infinity;
    for (const body of bodies) {
      body.hidden = depth(body) > closedAt;
      if (!body.hidden) closedAt = body.querySelector("[aria-expanded=false]") ? depth(body) : Infinity;
    }
  };
  bodies.forEach((body, index) => {
    const cell = body.rows[0].cells[0];
    const isParent = depth(bodies[index + 1]) > depth(body);
    cell.style.paddingLeft = `${0.6 + depth(body) * 1.1 + (isParent ? 0 : 1)}rem`;
    if (!isParent) return;
    const button = asButton(cell, () => {
      button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") === "false");
      refresh();
    });
    button.setAttribute("aria-expanded", depth(body) < 1);
  });
  refresh();
}

function showTip(mark) {
  const tip = document.getElementById("tip");
  const line = (text) => Object.assign(document.createElement("div"), { textContent: text });
  tip.replaceChildren(...[mark.dataset.name, mark.dataset.shapes, mark.dataset.detail].map(line));
  tip.hidden = false;
  const box = mark.getBoundingClientRect();
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(box.left, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${box.top > tip.offsetHeight + 60 ? box.top - tip.offsetHeight - 8 : box.bottom + 8}px`;
}

function findRow(mark) {
  const body = document.getElementById(`row-${mark.dataset.row}`);
  if (!body) return;
  all("input[type=search]").forEach((search) => (search.value = ""));
  filterRows();
  all("tbody.found").forEach((other) => other.classList.remove("found"));
  body.classList.add("found");
  setOpen(body, true);
  body.querySelector("button").focus({ preventScroll: true });
  body.scrollIntoView({ block: "center" });
}

function setUpRoofline(svg) {
  const marks = all(".mark", svg);
  if (!marks.length) return;
  svg.setAttribute("role", "group");
  for (const mark of marks) {
    // The longest few are stops for the Tab key; the table reaches the rest.
    if (Number(mark.dataset.row) < 12) mark.setAttribute("tabindex", 0);
    makePressable(mark, `${mark.dataset.name}, ${mark.dataset.detail}`, () => findRow(mark));
    for (const type of ["pointerenter", "focus"]) mark.addEventListener(type, () => showTip(mark));
    for (const type of ["pointerleave", "blur"]) mark.addEventListener(type, () => (document.getElementById("tip").hidden = true));
  }
  for (const key of all(".key", svg)) {
    const family = key.dataset.family;
    key.setAttribute("tabindex", 0);
    key.setAttribute("aria-pressed", true);
    makePressable(key, `Show ${family}`, () => {
      const show = hiddenFamilies.delete(family);
      if (!show) hiddenFamilies.add(family);
      key.setAttribute("aria-pressed", show);
      all(".mark, .name", svg).forEach((shape) => (shape.style.display = hiddenFamilies.has(shape.dataset.family) ? "none" : ""));
      filterRows();
    });
  }
}

async function save(figure, kind) {
  const svg = figure.querySelector("svg");
  let blob = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  if (kind === "png") {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
    await image.decode();
    const canvas = Object.assign(document.createElement("canvas"), { width: 2 * image.width, height: 2 * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    blob = await new Promise((done) => canvas.toBlob(done));
  }
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: `${figure.dataset.name}.${kind}` }).click();
}

for (const table of all("table.sortable")) {
  all("th", table).filter((heading) => heading.textContent).forEach((heading) => asButton(heading, () => sortBy(table, heading)));
}
for (const details of all("tr.details")) {
  const body = details.parentElement;
  asButton(body.rows[0].cells[1], () => setOpen(body, details.hidden)).setAttribute("aria-expanded", false);
}
all("table.tree").forEach(setUpTree);
all("#roofline svg").forEach(setUpRoofline);
all("input[type=search]").forEach((search) => search.addEventListener("input", filterRows));
all("[data-save]").forEach((button) => button.addEventListener("click", () => save(button.closest("figure"), button.dataset.save)));
