// Makes the charts' points and legends respond to the pointer and the keyboard, and saves charts.

// The opacity that the style sheet gives to points outside the selection.
const FAINT_OPACITY = 0.15;
// A PNG has twice the pixels in each direction, so that it stays sharp in slides.
const PNG_SCALE = 2;

// Lets an SVG shape act as a button.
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

// A mark is a point or a bar. Each has a tooltip, and may lead to a row or to another page.
function setUpMarks(svg) {
  const marks = all(".mark", svg);
  if (!marks.length) return;
  svg.setAttribute("role", "group");
  const isRoofline = svg.closest("#roofline") !== null;
  for (const mark of marks) {
    const { name, shapes, detail, link, row } = mark.dataset;
    const label = `${name}, ${detail}`;
    if (isRoofline) makePressable(mark, label, () => goTo(`#row-${row}`));
    if (link) makePressable(mark, label, () => location.assign(link));
    const describe = () => showTip([name, shapes, detail], mark.getBoundingClientRect());
    mark.addEventListener("pointerenter", describe);
    mark.addEventListener("focus", describe);
    mark.addEventListener("pointerleave", hideTip);
    mark.addEventListener("blur", hideTip);
  }
  if (isRoofline) setUpLegend(svg);
  shareTabStop(marks);
}

// Each key of the roofline's legend hides or shows a family of operators.
function setUpLegend(svg) {
  const keys = all(".key", svg);
  for (const key of keys) {
    const family = key.dataset.family;
    makePressable(key, `Show ${family}`, () => toggleFamily(family));
  }
  redrawers.push(() => showSelectionOnRoofline(svg, keys));
  shareTabStop(keys);
}

function toggleFamily(family) {
  if (chosen.hiddenFamilies.has(family)) {
    chosen.hiddenFamilies.delete(family);
  } else {
    chosen.hiddenFamilies.add(family);
  }
  redraw();
}

function showSelectionOnRoofline(svg, keys) {
  for (const key of keys) {
    key.setAttribute("aria-pressed", !chosen.hiddenFamilies.has(key.dataset.family));
  }
  for (const shape of all(".mark, .name", svg)) {
    const isLeftOut = chosen.rows !== null && !chosen.rows.has(`row-${shape.dataset.row}`);
    shape.classList.toggle("off", chosen.hiddenFamilies.has(shape.dataset.family));
    shape.classList.toggle("faint", isLeftOut);
  }
}

// A copy of the chart that needs no style sheet. It has the page's colours, and lacks what the
// reader has hidden.
function selfContained(svg) {
  const copy = svg.cloneNode(true);
  const copiedShapes = all("*", copy);
  for (const [index, shape] of all("*", svg).entries()) {
    for (const paint of ["fill", "stroke"]) {
      if (shape.hasAttribute(paint)) {
        copiedShapes[index].setAttribute(paint, getComputedStyle(shape)[paint]);
      }
    }
  }
  for (const shape of all(".faint", copy)) {
    shape.setAttribute("opacity", FAINT_OPACITY);
  }
  for (const shape of all(".off, .key[aria-pressed=false]", copy)) {
    shape.remove();
  }
  return copy;
}

async function asPngFile(svgFile) {
  const image = make("img", { src: URL.createObjectURL(svgFile) });
  await image.decode();
  const canvas = make("canvas", {
    width: PNG_SCALE * image.width,
    height: PNG_SCALE * image.height,
  });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

async function save(figure, format) {
  const isTimeline = figure.dataset.name === "timeline" && pageTimeline !== null;
  const svg = isTimeline ? timelineAsSvg(pageTimeline) : selfContained(figure.querySelector("svg"));
  let file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  if (format === "png") {
    file = await asPngFile(file);
  }
  const download = `${figure.dataset.name}.${format}`;
  make("a", { href: URL.createObjectURL(file), download }).click();
}

for (const svg of all("figure svg")) {
  setUpMarks(svg);
}
for (const button of all("[data-save]")) {
  button.addEventListener("click", () => save(button.closest("figure"), button.dataset.save));
}
