// What all parts of the page share: the reader's selection, the tooltip, and keyboard support.

"use strict";

function all(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

function make(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

function clamp(value, lowest, highest) {
  return Math.max(lowest, Math.min(value, highest));
}

// What the reader has chosen. Tables, charts and the timeline each redraw themselves from it.
const chosen = {
  // The fix that the timeline highlights, or null.
  fix: null,
  // The ids of the operator rows to show, or null for all of them.
  rows: null,
  hiddenFamilies: new Set(),
};
const redrawers = [];

function redraw() {
  for (const redrawer of redrawers) {
    redrawer();
  }
}

const tip = document.getElementById("tip");

// Distances in pixels. The margin at the top keeps the tooltip clear of the navigation bar.
const TIP_GAP = 8;
const TIP_MARGIN = { left: 4, right: 20, top: 60 };

// Shows the tooltip above a box, or below it if there is no room. Empty lines are left out.
function showTip(lines, box) {
  const rows = lines.filter(Boolean).map((line) => make("div", { textContent: line }));
  tip.replaceChildren(...rows);
  tip.hidden = false;
  // The tooltip takes its natural width only at the left edge, so it is measured there.
  tip.style.left = "0";
  const left = clamp(box.left, TIP_MARGIN.left, innerWidth - tip.offsetWidth - TIP_MARGIN.right);
  tip.style.left = `${left}px`;
  const fitsAbove = box.top > tip.offsetHeight + TIP_MARGIN.top;
  const top = fitsAbove ? box.top - tip.offsetHeight - TIP_GAP : box.bottom + TIP_GAP;
  tip.style.top = `${top}px`;
}

function hideTip() {
  tip.hidden = true;
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") hideTip();
});

// Selects through the address, so that Back returns to where the reader was.
function goTo(hash) {
  hideTip();
  dispatchEvent(new Event("leaving"));
  if (location.hash === hash) {
    dispatchEvent(new Event("hashchange"));
  } else {
    location.hash = hash;
  }
}

const ARROW_STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

function isShown(element) {
  return element.getClientRects().length > 0;
}

// Sorting a table moves its rows, so the order in which controls were made does not last.
function byPlaceOnPage(one, other) {
  return one.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1;
}

// Makes a group of controls one stop for the Tab key. The arrow keys move within the group.
function shareTabStop(members) {
  function moveStopTo(member) {
    for (const other of members) {
      other.setAttribute("tabindex", other === member ? 0 : -1);
    }
  }

  for (const member of members) {
    member.addEventListener("focus", () => moveStopTo(member));
    member.addEventListener("keydown", (event) => {
      const step = ARROW_STEPS[event.key];
      if (!step) return;
      event.preventDefault();
      const shown = members.filter(isShown).sort(byPlaceOnPage);
      const next = shown.at((shown.indexOf(member) + step) % shown.length);
      next.focus();
    });
  }
  moveStopTo(members[0]);
  redrawers.push(() => {
    const shown = members.filter(isShown).sort(byPlaceOnPage);
    moveStopTo(shown.find((member) => member.tabIndex === 0) ?? shown[0] ?? members[0]);
  });
}

// Paper cannot be clicked, so closed sections are opened for printing and closed again afterwards.
const openedForPrinting = [];

addEventListener("beforeprint", () => {
  for (const section of all("details:not([open])")) {
    section.open = true;
    openedForPrinting.push(section);
  }
});

addEventListener("afterprint", () => {
  for (const section of openedForPrinting.splice(0)) {
    section.open = false;
  }
});
