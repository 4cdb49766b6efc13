// Lets the reader pan and zoom the timeline with the mouse, with fingers and with the keyboard.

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

function leadsToRow(block) {
  return block !== undefined && block.row >= 0;
}

function describeBlockUnder(timeline, event) {
  const block = timeline.blockAt(event.offsetX, event.offsetY);
  timeline.canvas.style.cursor = leadsToRow(block) ? "pointer" : "grab";
  if (!block) {
    hideTip();
    return;
  }
  const others = block.eventCount > 1 ? ` and ${block.eventCount - 1} more` : "";
  const detail = `${block.kind.name} · ${duration(block.time)} · at ${duration(block.start, 5)}`;
  const aroundPointer = {
    left: event.clientX,
    top: event.clientY - 10,
    bottom: event.clientY + 10,
  };
  showTip([block.name + others, detail], aroundPointer);
}

// One pointer drags, two fingers pinch, and a click leads to the block's row.
function listenToPointers(timeline) {
  const canvas = timeline.canvas;
  // The last x of each pointer that is down, by its id.
  const pressed = new Map();
  let draggedPixels = 0;
  let pendingClick = null;

  canvas.addEventListener("pointerdown", (event) => {
    pressed.set(event.pointerId, event.offsetX);
    canvas.setPointerCapture(event.pointerId);
    draggedPixels = 0;
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!pressed.has(event.pointerId)) {
      describeBlockUnder(timeline, event);
      return;
    }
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

  canvas.addEventListener("click", (event) => {
    clearTimeout(pendingClick);
    const block = timeline.blockAt(event.offsetX, event.offsetY);
    const isFirstClick = event.detail === 1;
    if (isFirstClick && draggedPixels < MIN_DRAG_PIXELS && leadsToRow(block)) {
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
    if (event.key in KEY_ZOOMS) timeline.zoom(KEY_ZOOMS[event.key]);
    if (event.key in KEY_PANS) timeline.pan(KEY_PANS[event.key] * timeline.shownTime);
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
