// Draws the timeline of a step on a canvas, from the data that `zoomable.rs` put into the page.
//
// Times are in nanoseconds from the start of the step, and distances are in CSS pixels.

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

function legendKey(name, colour, className = "") {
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

class Timeline {
  constructor(holder) {
    this.holder = holder;
    this.canvas = holder.querySelector("canvas");
    this.pen = this.canvas.getContext("2d");
    this.darkMode = matchMedia("(prefers-color-scheme: dark)");

    // The data uses lists and indices in place of objects, to keep the page small.
    const data = JSON.parse(holder.dataset.lanes);
    this.stepTime = data.length;
    this.kinds = data.kinds.map(([name, colours, isPale]) => ({
      name: name.replace("_", " "),
      colours,
      isPale,
    }));
    this.lanes = data.lanes;
    for (const lane of this.lanes) {
      lane.blocks = lane.blocks.map(([start, time, kind, name, eventCount, fixBits, row]) => ({
        start,
        time,
        kind: this.kinds[kind],
        name: data.names[name],
        eventCount,
        fixBits,
        row,
      }));
    }

    // The part of the step that is in view.
    this.shownStart = 0;
    this.shownTime = this.stepTime;
    // The lanes' names take this much room on the left.
    this.namesWidth = 0;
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

  // The topmost block within a pixel of a point, if there is one.
  blockAt(x, y) {
    if (x < this.namesWidth) return undefined;
    const lane = this.lanes[Math.floor(y / LANE_HEIGHT)];
    const time = this.timeAt(x);
    const reach = 1 / this.pixelsPerNanosecond();
    return lane?.blocks.findLast(
      (block) => block.start - reach <= time && time <= block.start + block.time + reach,
    );
  }

  // How many blocks and idle gaps a fix highlights.
  countHighlights(fix) {
    let count = 0;
    for (const lane of this.lanes) {
      count += lane.blocks.filter((block) => belongsToFix(block, fix)).length;
      count += lane.gaps[fix].length;
    }
    return count;
  }

  show(start, time) {
    this.shownTime = time;
    this.shownStart = clamp(start, 0, this.stepTime - time);
    this.draw();
  }

  pan(time) {
    this.show(this.shownStart + time, this.shownTime);
  }

  // A factor below 1 zooms in. The time `around` stays where it is on the screen.
  zoom(factor, around = this.shownStart + this.shownTime / 2) {
    const time = Math.min(this.stepTime, Math.max(this.shownTime * factor, MIN_SHOWN_TIME));
    this.show(around - ((around - this.shownStart) * time) / this.shownTime, time);
  }

  draw() {
    this.clearAndFitCanvas();
    if (!this.canvas.clientWidth) return;
    const style = getComputedStyle(this.canvas);
    this.theme = {};
    for (const name of ["paper", "ink", "muted", "rule"]) {
      this.theme[name] = style.getPropertyValue(`--${name}`);
    }
    this.drawAxis();
    for (const [index, lane] of this.lanes.entries()) {
      this.drawLane(lane, index * LANE_HEIGHT + 2);
    }
    this.drawLegend();
    // A canvas cannot be inspected, so the tests read what it shows from these attributes.
    this.holder.dataset.from = Math.round(this.shownStart);
    this.holder.dataset.span = Math.round(this.shownTime);
    this.holder.dataset.selected = chosen.fix === null ? 0 : this.countHighlights(chosen.fix);
  }

  // Setting a canvas's size clears it, and resets its pen.
  clearAndFitCanvas() {
    const { canvas, pen } = this;
    const height = this.lanes.length * LANE_HEIGHT + AXIS_HEIGHT;
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = TIMELINE_FONT;
    pen.textBaseline = "middle";
    const widestName = Math.max(...this.lanes.map((lane) => pen.measureText(lane.name).width));
    this.namesWidth = Math.min(widestName + 10, canvas.clientWidth / 3);
  }

  drawAxis() {
    const pen = this.pen;
    const lanesHeight = this.lanes.length * LANE_HEIGHT;
    const step = roundStep(MIN_TICK_DISTANCE / this.pixelsPerNanosecond());
    const shownEnd = this.shownStart + this.shownTime;
    for (let tick = Math.ceil(this.shownStart / step); tick * step <= shownEnd; tick++) {
      const x = this.xOf(tick * step);
      pen.fillStyle = this.theme.rule;
      pen.fillRect(x, 0, 1, lanesHeight + 4);
      // When zoomed in far, the labels of neighbouring ticks need many digits to differ.
      const label = duration(tick * step, 8);
      if (x + pen.measureText(label).width < this.canvas.clientWidth) {
        pen.fillStyle = this.theme.muted;
        pen.fillText(label, x, lanesHeight + AXIS_HEIGHT / 2 + 2);
      }
    }
  }

  drawLane(lane, top) {
    const pen = this.pen;
    pen.fillStyle = this.theme.ink;
    pen.fillText(lane.name, 0, top + TEXT_OFFSET, this.namesWidth - 6);
    const shownEnd = this.shownStart + this.shownTime;
    for (const block of lane.blocks) {
      if (block.start <= shownEnd && block.start + block.time >= this.shownStart) {
        this.drawBlock(block, top);
      }
    }
    pen.globalAlpha = 1;
    pen.fillStyle = this.theme.ink;
    for (const [start, time] of lane.gaps[chosen.fix] ?? []) {
      this.fillSpan(start, time, top, GAP_HEIGHT);
    }
    for (const [start, time] of lane.critical) {
      this.fillSpan(start, time, top + BLOCK_HEIGHT + 1, CRITICAL_PATH_HEIGHT);
    }
  }

  drawBlock(block, top) {
    const pen = this.pen;
    const isFaint = chosen.fix !== null && !belongsToFix(block, chosen.fix);
    pen.globalAlpha = isFaint ? FAINT_BLOCK_OPACITY : 1;
    pen.fillStyle = this.colourOf(block.kind);
    const { left, width } = this.fillSpan(block.start, block.time, top, BLOCK_HEIGHT);
    if (width >= MIN_WIDTH_FOR_BORDER) {
      pen.clearRect(left + width - 1, top, 1, BLOCK_HEIGHT);
    }
    // A block of several merged events has no single name.
    const mayHaveName = block.eventCount === 1 && width > MIN_WIDTH_FOR_NAME;
    if (mayHaveName && pen.measureText(block.name).width < width - 8) {
      pen.fillStyle = block.kind.isPale ? this.theme.ink : this.theme.paper;
      pen.fillText(block.name, left + 4, top + TEXT_OFFSET);
    }
  }

  // Fills the visible part of a span of time, and says where that is.
  fillSpan(start, time, top, height) {
    const left = Math.max(this.xOf(start), this.namesWidth);
    const right = Math.min(this.xOf(start + time), this.canvas.clientWidth);
    const width = right - left;
    if (width > 0) {
      this.pen.fillRect(left, top, Math.max(width, MIN_BLOCK_WIDTH), height);
    }
    return { left, width };
  }

  colourOf(kind) {
    const [inLightMode, inDarkMode] = kind.colours;
    return this.darkMode.matches ? inDarkMode : inLightMode;
  }

  drawLegend() {
    const keys = this.kinds.map((kind) => legendKey(kind.name, this.colourOf(kind)));
    if (this.lanes.some((lane) => lane.gaps[chosen.fix]?.length)) {
      keys.push(legendKey(`idle, counted by fix ${chosen.fix + 1}`, this.theme.ink));
    }
    keys.push(legendKey("critical path", this.theme.ink, "dash"));
    this.holder.querySelector(".legend").replaceChildren(...keys);
  }
}
