// Draws the timeline of a step on a canvas, from the data that `zoomable.rs` put into the page.
//
// Times are in nanoseconds from the start of the drawing, and distances are in CSS pixels.

const TIMELINE_FONT = "12px system-ui, sans-serif";
const LANE_HEIGHT = 30;
const AXIS_HEIGHT = 24;
const BLOCK_HEIGHT = 22;
const GAP_HEIGHT = 20;
const CRITICAL_PATH_HEIGHT = 3;
// From the top of a lane to the middle of its text.
const TEXT_OFFSET = 12;
// The ticks are at least this far apart, so that their labels never touch.
const MIN_TICK_DISTANCE = 110;
// Even the shortest block leaves a mark.
const MIN_BLOCK_WIDTH = 0.3;
// A narrower block would lose too much to the line that parts it from the next.
const MIN_WIDTH_FOR_BORDER = 6;
const MIN_WIDTH_FOR_NAME = 24;
// A name that does not fit is shortened, but not to fewer characters than this.
const MIN_NAME_LENGTH = 6;
const OUTLINE_WIDTH = 2;
// The opacity of the blocks that the selected fix is not about.
const FAINT_BLOCK_OPACITY = 0.18;
// Zooming stops at one microsecond.
const MIN_SHOWN_TIME = 1000;

function duration(nanoseconds, digits = 3) {
  if (!nanoseconds) return "0";
  const rounded = (value) => Number(value.toPrecision(digits));
  if (nanoseconds >= 1e9) return `${rounded(nanoseconds / 1e9)} s`;
  if (nanoseconds >= 1e6) return `${rounded(nanoseconds / 1e6)} ms`;
  return `${rounded(nanoseconds / 1e3)} µs`;
}

// The smallest of 1, 2, 5, 10, 20, 50 and so on that is not below the given value.
function roundStep(least) {
  const powerOfTen = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * powerOfTen).find((step) => step >= least);
}

function legendKey({ name, colour, className = "" }) {
  const swatch = make("i", { className });
  swatch.style.background = colour;
  const key = make("span");
  key.append(swatch, name);
  return key;
}

// A block has one bit for each fix that is about it.
function belongsToFix(block, fix) {
  return (block.fixBits & (1 << fix)) !== 0;
}

// The data uses lists and indices in place of objects, to keep the page small.
function unpackStep(data) {
  const kinds = data.kinds.map(([name, colours, isPale]) => ({ name, colours, isPale }));
  for (const lane of data.lanes) {
    lane.blocks = lane.blocks.map(([start, time, kind, eventCount, fixBits, row, ...texts]) => {
      const [name, ...details] = texts.map((index) => data.texts[index]);
      return { start, time, kind: kinds[kind], eventCount, fixBits, row, name, details };
    });
  }
  return { ...data, kinds };
}

// How many blocks and idle gaps of a step a fix highlights.
function countHighlights(step, fix) {
  let count = 0;
  for (const lane of step.lanes) {
    count += lane.blocks.filter((block) => belongsToFix(block, fix)).length;
    count += lane.gaps[fix].length;
  }
  return count;
}

// As much of a text as fits a width, or nothing.
function fitted(pen, text, room) {
  const width = pen.measureText(text).width;
  if (width <= room) return text;
  const length = Math.floor((text.length * room) / width) - 2;
  return length >= MIN_NAME_LENGTH ? `${text.slice(0, length)}…` : "";
}

class Timeline {
  constructor(holder) {
    this.holder = holder;
    this.canvas = holder.querySelector("canvas");
    this.pen = this.canvas.getContext("2d");
    this.darkMode = matchMedia("(prefers-color-scheme: dark)");
    // The first step is the typical one. The others are there for fixes that do not show in it.
    this.steps = JSON.parse(holder.dataset.lanes).map(unpackStep);
    // The lanes' names take this much room on the left.
    this.namesWidth = 0;
    this.turnTo(this.steps[0]);
  }

  turnTo(step) {
    this.step = step;
    this.lanes = step.lanes;
    // The part of the step that is in view.
    this.shownStart = 0;
    this.shownTime = step.length;
    // The block that the keyboard or a finger has picked, or null.
    this.picked = null;
    this.holder.querySelector(".controls span").textContent = step.headline;
  }

  // The first step in which the fix with this index highlights anything, if there is one.
  stepShowing(fix) {
    return this.steps.find((step) => countHighlights(step, fix) > 0);
  }

  height() {
    return this.lanes.length * LANE_HEIGHT + AXIS_HEIGHT;
  }

  pixelsPerNanosecond() {
    return (this.canvas.clientWidth - this.namesWidth) / this.shownTime;
  }

  xOf(time) {
    return this.namesWidth + (time - this.shownStart) * this.pixelsPerNanosecond();
  }

  timeAt(x) {
    return this.shownStart + (x - this.namesWidth) / this.pixelsPerNanosecond();
  }

  // The topmost block under a point or, without one, within `pixels` of it.
  blockAt(x, y, pixels = 1) {
    if (x < this.namesWidth) return undefined;
    const blocks = this.lanes[Math.floor(y / LANE_HEIGHT)]?.blocks ?? [];
    const time = this.timeAt(x);
    const within = (reach) => (block) =>
      block.start - reach <= time && time <= block.start + block.time + reach;
    return blocks.findLast(within(0)) ?? blocks.findLast(within(pixels / this.pixelsPerNanosecond()));
  }

  show(start, time) {
    this.shownTime = time;
    this.shownStart = clamp(start, 0, this.step.length - time);
    this.draw();
  }

  pan(time) {
    this.show(this.shownStart + time, this.shownTime);
  }

  // A factor below 1 zooms in. The time `around` stays where it is on the screen.
  zoom(factor, around = this.shownStart + this.shownTime / 2) {
    const time = Math.min(this.step.length, Math.max(this.shownTime * factor, MIN_SHOWN_TIME));
    this.show(around - ((around - this.shownStart) * time) / this.shownTime, time);
  }

  draw() {
    const step = chosen.fix ? this.stepShowing(chosen.fix.index) : this.steps[0];
    if (step !== this.step) this.turnTo(step);
    this.clearAndFitCanvas();
    if (!this.canvas.clientWidth) return;
    const style = getComputedStyle(this.canvas);
    this.theme = {};
    for (const name of ["paper", "ink", "muted", "rule"]) {
      this.theme[name] = style.getPropertyValue(`--${name}`);
    }
    this.drawWith(this.pen);
    this.holder.querySelector(".legend").replaceChildren(...this.legendEntries().map(legendKey));
    // A canvas cannot be inspected, so the tests read what it shows from these attributes.
    this.holder.dataset.from = Math.round(this.shownStart);
    this.holder.dataset.span = Math.round(this.shownTime);
    this.holder.dataset.selected = chosen.fix ? countHighlights(step, chosen.fix.index) : 0;
  }

  drawWith(pen) {
    this.drawAxis(pen);
    for (const [index, lane] of this.lanes.entries()) {
      this.drawLane(pen, lane, index * LANE_HEIGHT + 2);
    }
  }

  // Setting a canvas's size clears it, and resets its pen.
  clearAndFitCanvas() {
    const { canvas, pen } = this;
    const height = this.height();
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = TIMELINE_FONT;
    pen.textBaseline = "middle";
    const widestName = Math.max(...this.lanes.map((lane) => pen.measureText(lane.name).width));
    this.namesWidth = Math.min(widestName + 10, canvas.clientWidth / 3);
  }

  // The labels count from the start of the run, as --time does.
  drawAxis(pen) {
    const lanesHeight = this.lanes.length * LANE_HEIGHT;
    const step = roundStep(MIN_TICK_DISTANCE / this.pixelsPerNanosecond());
    const start = this.step.origin + this.shownStart;
    for (let tick = Math.ceil(start / step); tick * step <= start + this.shownTime; tick++) {
      const x = this.xOf(tick * step - this.step.origin);
      pen.fillStyle = this.theme.rule;
      pen.fillRect(x, 0, 1, lanesHeight + 4);
      // When zoomed in far, the labels of neighbouring ticks need many digits to differ.
      const label = duration(tick * step, 12);
      if (x + pen.measureText(label).width < this.canvas.clientWidth) {
        pen.fillStyle = this.theme.muted;
        pen.fillText(label, x, lanesHeight + AXIS_HEIGHT / 2 + 2);
      }
    }
  }

  drawLane(pen, lane, top) {
    pen.fillStyle = this.theme.ink;
    pen.fillText(lane.name, 0, top + TEXT_OFFSET, this.namesWidth - 6);
    const shownEnd = this.shownStart + this.shownTime;
    for (const [index, block] of lane.blocks.entries()) {
      if (block.start <= shownEnd && block.start + block.time >= this.shownStart) {
        this.drawBlock(pen, block, lane.blocks[index + 1], top);
      }
    }
    pen.globalAlpha = 1;
    pen.fillStyle = this.theme.ink;
    for (const [start, time] of lane.gaps[chosen.fix?.index] ?? []) {
      this.fillSpan(pen, start, time, top, GAP_HEIGHT);
    }
    for (const [start, time] of lane.critical) {
      this.fillSpan(pen, start, time, top + BLOCK_HEIGHT + 1, CRITICAL_PATH_HEIGHT);
    }
    if (lane.blocks.includes(this.picked)) this.outline(pen, this.picked, top);
  }

  drawBlock(pen, block, nextBlock, top) {
    const isFaint = chosen.fix !== null && !belongsToFix(block, chosen.fix.index);
    pen.globalAlpha = isFaint ? FAINT_BLOCK_OPACITY : 1;
    pen.fillStyle = this.colourOf(block.kind);
    const { left, width } = this.visiblePart(block.start, block.time);
    const border = width >= MIN_WIDTH_FOR_BORDER ? 1 : 0;
    pen.fillRect(left, top, Math.max(width - border, MIN_BLOCK_WIDTH), BLOCK_HEIGHT);

    // A block of several merged events has no single name, and the next block may cover this one.
    const room = nextBlock ? Math.min(width, this.xOf(nextBlock.start) - left) : width;
    if (block.eventCount === 1 && room > MIN_WIDTH_FOR_NAME) {
      pen.fillStyle = block.kind.isPale ? this.theme.ink : this.theme.paper;
      pen.fillText(fitted(pen, block.name, room - 8), left + 4, top + TEXT_OFFSET);
    }
  }

  outline(pen, block, top) {
    const { left, width } = this.visiblePart(block.start, block.time);
    if (width < 0) return;
    const edge = OUTLINE_WIDTH;
    pen.fillRect(left - edge, top - edge, width + 2 * edge, edge);
    pen.fillRect(left - edge, top + BLOCK_HEIGHT, width + 2 * edge, edge);
    pen.fillRect(left - edge, top, edge, BLOCK_HEIGHT);
    pen.fillRect(left + width, top, edge, BLOCK_HEIGHT);
  }

  // Where a span of time is drawn. The width is negative if the span is out of view.
  visiblePart(start, time) {
    const left = Math.max(this.xOf(start), this.namesWidth);
    const right = Math.min(this.xOf(start + time), this.canvas.clientWidth);
    return { left, width: right - left };
  }

  fillSpan(pen, start, time, top, height) {
    const { left, width } = this.visiblePart(start, time);
    if (width > 0) pen.fillRect(left, top, Math.max(width, MIN_BLOCK_WIDTH), height);
  }

  colourOf(kind) {
    const [inLightMode, inDarkMode] = kind.colours;
    return this.darkMode.matches ? inDarkMode : inLightMode;
  }

  legendEntries() {
    const entries = this.step.kinds.map((kind) => ({ name: kind.name, colour: this.colourOf(kind) }));
    if (this.lanes.some((lane) => lane.gaps[chosen.fix?.index]?.length)) {
      entries.push({ name: `idle, counted by fix ${chosen.fix.number}`, colour: this.theme.ink });
    }
    entries.push({ name: "critical path", colour: this.theme.ink, className: "dash" });
    return entries;
  }
}
