// Keeps the selection in the page's address, as #fix-1 or #row-7, so that it can be linked to.
// Each entry of the history also remembers the selected fix and the focus, for Back and reload.

// Browsers limit how often the history may be changed, so the focus is stored after this pause.
const REMEMBER_FOCUS_MS = 150;

function readFix(item, index) {
  const rowNumbers = item.dataset.rows.split(" ").filter(Boolean);
  return {
    index,
    number: item.value,
    heading: item.querySelector("h3"),
    rowIds: rowNumbers.map((number) => `row-${number}`),
    isOnTimeline: pageTimeline?.stepShowing(index) !== undefined,
  };
}

const fixes = all(".fixes li").map(readFix);
let selectedFix;

function fixNumbered(number) {
  return fixes.find((fix) => fix.number === number);
}

// Selects a fix, or none if it is undefined.
function selectFix(fix) {
  const isNew = fix !== selectedFix;
  selectedFix = fix;
  chosen.fix = fix?.isOnTimeline ? fix : null;
  chosen.rows = fix?.rowIds.length ? new Set(fix.rowIds) : null;
  const bar = document.getElementById("selection");
  if (!bar || !isNew) return;
  bar.hidden = !fix;
  if (fix) bar.replaceChildren(...selectionBarFor(fix));
}

// The bar links to each place where the fix is highlighted.
function selectionBarFor(fix) {
  const parts = [make("strong", { textContent: `Fix ${fix.number}` })];
  const rowCount = fix.rowIds.length;
  if (rowCount > 0) {
    const textContent = rowCount === 1 ? "1 row" : `${rowCount} rows`;
    parts.push(make("a", { href: "#operators", textContent }));
  }
  if (all("#roofline .mark").some((mark) => chosen.rows?.has(`row-${mark.dataset.row}`))) {
    parts.push(make("a", { href: "#roofline", textContent: "on the roofline" }));
  }
  if (fix.isOnTimeline) {
    parts.push(make("a", { href: "#timeline", textContent: "on the timeline" }));
  }
  parts.push(make("button", { type: "button", textContent: "Clear", onclick: clearSelection }));
  return parts;
}

function clearSelection() {
  history.replaceState(null, "", "#");
  followAddress();
}

function clearSearch() {
  for (const input of all("#operators input")) {
    input.value = "";
  }
}

function goToFix(fix) {
  clearSearch();
  chosen.hiddenFamilies.clear();
  selectFix(fix);
  redraw();
  document.getElementById(chosen.rows ? "operators" : "timeline")?.scrollIntoView();
}

// Opens a row of the operator table, and lifts whatever selection would hide it.
function goToRow(body) {
  clearSearch();
  chosen.hiddenFamilies.delete(body.dataset.family);
  if (chosen.rows && !chosen.rows.has(body.id)) {
    selectFix(undefined);
  }
  redraw();
  body.classList.add("found");
  setDetailsOpen(body, true);
  body.querySelector("button").focus({ preventScroll: true });
  body.rows[0].scrollIntoView({ block: "center" });
}

function followAddress() {
  // An entry of the history has a state only if the reader has been there before.
  const remembered = history.state;
  if (remembered) selectFix(fixNumbered(remembered.fix));
  for (const body of all("tbody.found")) {
    body.classList.remove("found");
  }
  const [, kind, number] = location.hash.match(/^#(fix|row)-(\d+)$/) ?? [];
  const row = kind === "row" ? document.getElementById(`row-${number}`) : null;
  if (kind === "fix") {
    goToFix(fixNumbered(Number(number)));
  } else if (row) {
    goToRow(row);
  } else {
    // A link to a section keeps the selection, and only an empty address clears it.
    if (!location.hash) selectFix(undefined);
    redraw();
  }
  controls[remembered?.focus]?.focus({ preventScroll: true });
  remember();
}

function remember() {
  clearTimeout(pendingRemember);
  const focus = controls.indexOf(document.activeElement);
  history.replaceState({ fix: selectedFix?.number, focus }, "");
}

function makeHeadingALink(fix) {
  const link = make("a", { href: `#fix-${fix.number}` });
  link.addEventListener("click", (event) => {
    event.preventDefault();
    goTo(link.hash);
  });
  link.append(...fix.heading.childNodes);
  fix.heading.append(link);
}

for (const fix of fixes) {
  if (fix.rowIds.length || fix.isOnTimeline) makeHeadingALink(fix);
}

// The list is made before any sorting, so that an index means the same after a reload.
const controls = all("a, button, input, summary, [tabindex]");
let pendingRemember = null;

addEventListener("focusin", () => {
  clearTimeout(pendingRemember);
  pendingRemember = setTimeout(remember, REMEMBER_FOCUS_MS);
});
addEventListener("click", remember, { capture: true });
addEventListener("leaving", remember);
addEventListener("hashchange", followAddress);
followAddress();
