// Keeps the selection in the page's address, as #fix-1 or #row-7, so that it can be linked to.

function readFix(item, index) {
  const rowNumbers = item.dataset.rows.split(" ").filter(Boolean);
  return {
    index,
    heading: item.querySelector("h3"),
    rowIds: rowNumbers.map((number) => `row-${number}`),
    isOnTimeline: pageTimeline !== null && pageTimeline.countHighlights(index) > 0,
  };
}

const fixes = all(".fixes li").map(readFix);

// Selects a fix, or none if it is undefined.
function selectFix(fix) {
  chosen.fix = fix?.isOnTimeline ? fix.index : null;
  chosen.rows = fix?.rowIds.length ? new Set(fix.rowIds) : null;
  const bar = document.getElementById("selection");
  if (!bar) return;
  bar.hidden = !fix;
  if (fix) bar.replaceChildren(...selectionBarFor(fix));
}

// The bar links to each place where the fix is highlighted.
function selectionBarFor(fix) {
  const parts = [make("strong", { textContent: `Fix ${fix.index + 1}` })];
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

function goToFix(number) {
  clearSearch();
  chosen.hiddenFamilies.clear();
  selectFix(fixes[number - 1]);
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
  for (const body of all("tbody.found")) {
    body.classList.remove("found");
  }
  const [, kind, number] = location.hash.match(/^#(fix|row)-(\d+)$/) ?? [];
  const row = kind === "row" ? document.getElementById(`row-${number}`) : null;
  if (kind === "fix") {
    goToFix(Number(number));
  } else if (row) {
    goToRow(row);
  } else {
    // A link to a section keeps the selection, and only an empty address clears it.
    if (!location.hash) selectFix(undefined);
    redraw();
  }
}

function makeHeadingALink(fix) {
  const link = make("a", { href: `#fix-${fix.index + 1}` });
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
addEventListener("hashchange", followAddress);
followAddress();
