// Saves the timeline as it is shown, with its zoom and its selection, by drawing it again as SVG.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const SAVED_MARGIN = 16;
const SAVED_LINE_HEIGHT = 22;
const SWATCH_SIZE = 12;

function makeSvg(tag, attributes) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  return element;
}

// Has those methods of a canvas's pen that the timeline uses, and adds shapes to an SVG group.
class SvgPen {
  constructor(group, canvasPen) {
    this.group = group;
    this.measureText = (text) => canvasPen.measureText(text);
    this.fillStyle = "black";
    this.globalAlpha = 1;
  }

  paint() {
    return { fill: this.fillStyle, opacity: this.globalAlpha };
  }

  fillRect(x, y, width, height) {
    this.group.append(makeSvg("rect", { x, y, width, height, ...this.paint() }));
  }

  fillText(text, x, y) {
    const element = makeSvg("text", { x, y, dy: "0.35em", ...this.paint() });
    element.textContent = text;
    this.group.append(element);
  }
}

// Draws the legend in rows from `top` on, and returns where it ends.
function drawSavedLegend(timeline, pen, top) {
  let x = 0;
  let y = top + SAVED_LINE_HEIGHT / 2;
  for (const { name, colour } of timeline.legendEntries()) {
    const width = 2 * SWATCH_SIZE + pen.measureText(name).width + SAVED_MARGIN / 2;
    if (x + width > timeline.canvas.clientWidth) {
      x = 0;
      y += SAVED_LINE_HEIGHT;
    }
    pen.fillStyle = colour;
    pen.fillRect(x, y - SWATCH_SIZE / 2, SWATCH_SIZE, SWATCH_SIZE);
    pen.fillStyle = timeline.theme.ink;
    pen.fillText(name, x + 1.5 * SWATCH_SIZE, y);
    x += width;
  }
  return y + SAVED_LINE_HEIGHT / 2;
}

function timelineAsSvg(timeline) {
  const lanesTop = SAVED_MARGIN + SAVED_LINE_HEIGHT;
  const group = makeSvg("g", { transform: `translate(${SAVED_MARGIN}, ${lanesTop})` });
  const pen = new SvgPen(group, timeline.pen);
  pen.fillStyle = timeline.theme.ink;
  pen.fillText(timeline.step.headline, 0, -SAVED_LINE_HEIGHT);
  timeline.drawWith(pen);
  const bottom = drawSavedLegend(timeline, pen, timeline.height());

  const width = timeline.canvas.clientWidth + 2 * SAVED_MARGIN;
  const height = lanesTop + bottom + SAVED_MARGIN;
  const svg = makeSvg("svg", { width, height, style: `font: ${TIMELINE_FONT}` });
  svg.append(makeSvg("rect", { width, height, fill: timeline.theme.paper }), group);
  return svg;
}
