// Lets the reader pan, zoom and ask about the timeline with the mouse, fingers or the keyboard.

// A pointer that moved fewer pixels than this has clicked, and has not dragged.
const MIN_DRAG_PIXELS = 4;
// A click waits this many milliseconds, in case a second one makes it a zoom.
const DOUBLE_CLICK_MS = 300;
const DOUBLE_CLICK_ZOOM = 0.25;
// Scrolling this many pixels zooms by a factor of e, which is about 2.7.
const WHEEL_PIXELS_PER_ZOOM = 300;
const KEY_ZOOMS = { "+": 0.5, "=": 0.5, "-": 2, 0: Infinity };
// The share of the visible time by which an arrow key pans.
const KEY_PANS = { ArrowLeft: -0.25, ArrowRight: 0.25 };
const KEY_LANES = { ArrowUp: -1, ArrowDown: 1 };
// A finger picks a block from this many pixels away.
const FINGER_REACH = 10;

function leadsToRow(block) {
  return block?.row >= 0;
}

function describe(timeline, block, box) {
  const others = block.eventCount > 1 ? ` and ${block.eventCount - 1} more` : "";
  const start = duration(timeline.step.origin + block.start, 7);
  const times = `${block.kind.name} · ${duration(block.time)} · at ${start}`;
  showTip([(block.name || block.kind.name) + others, times, ...block.details], box);
}

function describeBlockUnder(timeline, event) {
  const block = timeline.blockAt(event.offsetX, event.offsetY);
  timeline.canvas.style.cursor = leadsToRow(block) ? "pointer" : "grab";
  if (!block) {
    hideTip();
    return;
  }
  const aroundPointer = { left: event.clientX, top: event.clientY - 10, bottom: event.clientY + 10 };
  describe(timeline, block, aroundPointer);
}

function laneIndexOf(timeline, block) {
  return timeline.lanes.findIndex((lane) => lane.blocks.includes(block));
}

// Outlines a block, brings it into view and describes it. Without a block, nothing is picked.
function pick(timeline, block) {
  timeline.picked = block ?? null;
  if (!block) {
    hideTip();
    timeline.draw();
    return;
  }
  const isInView = timeline.visiblePart(block.start, block.time).width > 0;
  const centred = block.start + (block.time - timeline.shownTime) / 2;
  timeline.show(isInView ? timeline.shownStart : centred, timeline.shownTime);

  const canvasBox = timeline.canvas.getBoundingClientRect();
  const left = canvasBox.left + timeline.visiblePart(block.start, block.time).left;
  const top = canvasBox.top + laneIndexOf(timeline, block) * LANE_HEIGHT;
  describe(timeline, block, { left, top, bottom: top + LANE_HEIGHT });
}

// Picks the nearest block in the lane above or below, or in the first lane if none is picked.
function pickInNextLane(timeline, direction) {
  const { picked, lanes } = timeline;
  const time = picked ? picked.start + picked.time / 2 : timeline.shownStart;
  const distance = (block) => Math.max(block.start - time, time - block.start - block.time);
  let index = picked ? laneIndexOf(timeline, picked) + direction : 0;
  while (lanes[index]?.blocks.length === 0) {
    index += direction;
  }
  if (!lanes[index]) return;
  const nearer = (one, other) => (distance(other) < distance(one) ? other : one);
  pick(timeline, lanes[index].blocks.reduce(nearer));
}

function pickNeighbour(timeline, direction) {
  const { blocks } = timeline.lanes[laneIndexOf(timeline, timeline.picked)];
  pick(timeline, blocks[blocks.indexOf(timeline.picked) + direction] ?? timeline.picked);
}

// One pointer drags, two fingers pinch, and a click leads to the block's row. A finger cannot hover,
// so its first tap only describes the block.
function listenToPointers(timeline) {
  const canvas = timeline.canvas;
  // The last x of each pointer that is down, by its id.
  const pressed = new Map();
  let draggedPixels = 0;
  let pendingClick = null;
  let isFinger = false;

  canvas.addEventListener("pointerdown", (event) => {
    pressed.set(event.pointerId, event.offsetX);
    canvas.setPointerCapture(event.pointerId);
    draggedPixels = 0;
    isFinger = event.pointerType === "touch";
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!pressed.has(event.pointerId)) {
      describeBlockUnder(timeline, event);
      return;
    }
    hideTip();
    const oldX = pressed.get(event.pointerId);
    const newX = event.offsetX;
    pressed.set(event.pointerId, newX);
    draggedPixels += Math.abs(newX - oldX);
    const otherId = [...pressed.keys()].find((id) => id !== event.pointerId);
    if (otherId === undefined) {
      timeline.pan((oldX - newX) / timeline.pixelsPerNanosecond());
    } else {
      // The extra pixel keeps the factor finite when the fingers meet.
      const otherX = pressed.get(otherId);
      const factor = (Math.abs(oldX - otherX) + 1) / (Math.abs(newX - otherX) + 1);
      timeline.zoom(factor, timeline.timeAt(otherX));
    }
  });
  canvas.addEventListener("pointerup", (event) => pressed.delete(event.pointerId));
  canvas.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("blur", () => pick(timeline, null));

  canvas.addEventListener("click", (event) => {
    clearTimeout(pendingClick);
    const isFirstClick = event.detail === 1;
    if (!isFirstClick || draggedPixels >= MIN_DRAG_PIXELS) return;
    const block = timeline.blockAt(event.offsetX, event.offsetY, isFinger ? FINGER_REACH : 1);
    if (isFinger && (block !== timeline.picked || !leadsToRow(block))) {
      pick(timeline, block);
    } else if (leadsToRow(block)) {
      pendingClick = setTimeout(() => goTo(`#row-${block.row}`), DOUBLE_CLICK_MS);
    }
  });
  canvas.addEventListener("dblclick", (event) => {
    timeline.zoom(DOUBLE_CLICK_ZOOM, timeline.timeAt(event.offsetX));
  });
  canvas.addEventListener("wheel", (event) => {
    // The wheel alone must still scroll the page.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    timeline.zoom(Math.exp(event.deltaY / WHEEL_PIXELS_PER_ZOOM), timeline.timeAt(event.offsetX));
  });
}

function listenToKeys(timeline) {
  timeline.canvas.addEventListener("keydown", (event) => {
    // With a modifier, these keys belong to the browser.
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { picked } = timeline;
    if (event.key in KEY_ZOOMS) {
      timeline.zoom(KEY_ZOOMS[event.key], picked ? picked.start + picked.time / 2 : undefined);
      pick(timeline, picked);
    } else if (event.key in KEY_LANES) {
      pickInNextLane(timeline, KEY_LANES[event.key]);
    } else if (event.key in KEY_PANS && picked) {
      pickNeighbour(timeline, Math.sign(KEY_PANS[event.key]));
    } else if (event.key in KEY_PANS) {
      timeline.pan(KEY_PANS[event.key] * timeline.shownTime);
    } else if (event.key === "Enter" && leadsToRow(picked)) {
      goTo(`#row-${picked.row}`);
    } else if (event.key === "Escape") {
      pick(timeline, null);
    } else {
      return;
    }
    event.preventDefault();
  });
}

function setUpTimeline(holder) {
  const timeline = new Timeline(holder);
  listenToPointers(timeline);
  listenToKeys(timeline);
  for (const button of all("[data-zoom]", holder)) {
    button.addEventListener("click", () => timeline.zoom(Number(button.dataset.zoom)));
  }
  const draw = () => timeline.draw();
  timeline.darkMode.addEventListener("change", draw);
  addEventListener("resize", draw);
  redrawers.push(draw);
  holder.hidden = false;
  return timeline;
}

// A page has at most one timeline.
const timelineHolder = document.querySelector(".zoomable");
const pageTimeline = timelineHolder ? setUpTimeline(timelineHolder) : null;
