// Adds sorting, searching and folding to the tables. The controls are made here, so that the page
// reads as plain tables without scripts.
//
// Each row of a table is a <tbody>, which may hold a second line with details.

// More rows than this would fill pages with operators that take no time.
const MAX_PRINTED_ROWS = 40;
// A table with fewer columns fits a phone as it is.
const MIN_COLUMNS_FOR_CARDS = 4;

// Puts the contents of a cell into a button.
function asButton(cell, onClick) {
  const button = make("button", { type: "button" });
  button.append(...cell.childNodes);
  button.addEventListener("click", onClick);
  cell.append(button);
  return button;
}

function setDetailsOpen(body, isOpen) {
  body.querySelector(".details").hidden = !isOpen;
  body.querySelector("button").setAttribute("aria-expanded", isOpen);
}

// Builds a tree of rows from their depths. A flat table is a tree whose rows have no children.
function asTree(table) {
  const root = { children: [] };
  const ancestors = [root];
  for (const body of table.tBodies) {
    const depth = Number(body.style.getPropertyValue("--depth"));
    while (ancestors.length > depth + 1) {
      ancestors.pop();
    }
    const isTopLevel = ancestors.length === 1;
    const node = { body, children: [], isOpen: isTopLevel };
    ancestors.at(-1).children.push(node);
    ancestors.push(node);
  }
  return root;
}

function descendants(node) {
  return node.children.flatMap((child) => [child, ...descendants(child)]);
}

// Compares two cells of a column. Unknown numbers come last in either direction.
function compareCells(one, other, isNumber, isDescending) {
  const direction = isDescending ? -1 : 1;
  if (!isNumber) {
    return direction * one.textContent.localeCompare(other.textContent);
  }
  const isOneUnknown = one.dataset.value === undefined;
  const isOtherUnknown = other.dataset.value === undefined;
  if (isOneUnknown || isOtherUnknown) {
    return Number(isOneUnknown) - Number(isOtherUnknown);
  }
  return direction * (one.dataset.value - other.dataset.value);
}

function leadsToMatch(node, matches) {
  return matches.has(node) || node.children.some((child) => leadsToMatch(child, matches));
}

// Whether the reader's selection includes a row. Only operator rows have an id, and are affected.
function isChosen(body) {
  if (!body.id) return true;
  if (chosen.hiddenFamilies.has(body.dataset.family)) return false;
  return chosen.rows === null || chosen.rows.has(body.id);
}

class InteractiveTable {
  constructor(table) {
    this.table = table;
    this.root = asTree(table);
    this.nodes = descendants(this.root);

    // A search box belongs to the table that follows it.
    const search = table.closest("section").querySelector(".search");
    if (search?.nextElementSibling.contains(table)) {
      this.searchInput = search.querySelector("input");
      this.searchOutput = search.querySelector("output");
      this.searchInput.addEventListener("input", () => this.search());
    }
    this.printNote = make("p", { className: "notes printed" });
    table.parentElement.after(this.printNote);

    this.labelCells();
    this.addSortButtons();
    this.addRowButtons();
    // Long notes are cut off, so each is also a tooltip.
    for (const cell of all("td.note", table)) {
      cell.title = cell.textContent;
    }
    // Rows must be shown or hidden before the tab stops are moved to shown ones.
    redrawers.unshift(() => this.refresh());
  }

  // On a phone, each row of a wide table is a card: its name, and then each figure under its title.
  labelCells() {
    const headings = all("th", this.table);
    if (headings.length < MIN_COLUMNS_FOR_CARDS) return;
    this.table.classList.add("cards");
    const nameColumn = headings.findIndex((heading) => heading.textContent !== "#");
    for (const node of this.nodes) {
      for (const cell of node.body.rows[0].cells) {
        const heading = headings[cell.cellIndex];
        cell.dataset.title = heading.textContent;
        cell.classList.toggle("blank", !cell.textContent.trim());
        cell.classList.toggle("name", cell.cellIndex === nameColumn && !heading.matches(".number"));
      }
    }
  }

  // What the reader opened or closed during one search does not carry over to the next.
  search() {
    for (const node of this.nodes) {
      node.isOpenInSearch = undefined;
    }
    redraw();
  }

  addSortButtons() {
    const isWorthSorting = this.nodes.length > 2;
    if (!isWorthSorting) return;
    const headings = all("th", this.table).filter((heading) => heading.textContent);
    shareTabStop(headings.map((heading) => asButton(heading, () => this.sortBy(heading))));
  }

  addRowButtons() {
    for (const node of this.nodes) {
      const cells = node.body.rows[0].cells;
      const details = node.body.querySelector(".details");
      if (details) {
        const button = asButton(cells[1], () => setDetailsOpen(node.body, details.hidden));
        button.setAttribute("aria-expanded", false);
      }
      if (node.children.length) {
        node.toggle = asButton(cells[0], () => {
          const isOpen = node.toggle.getAttribute("aria-expanded") !== "true";
          if (this.searchInput?.value.trim()) {
            node.isOpenInSearch = isOpen;
          } else {
            node.isOpen = isOpen;
          }
          this.refresh();
        });
      }
    }
    shareTabStop(all("td button", this.table));
  }

  // The first click sorts numbers downwards and text upwards, and each further click turns around.
  // The rows of a tree stay below their parents.
  sortBy(heading) {
    const isNumber = heading.classList.contains("number");
    const currentOrder = heading.getAttribute("aria-sort");
    const isDescending = currentOrder ? currentOrder === "ascending" : isNumber;
    for (const other of all("th", this.table)) {
      other.removeAttribute("aria-sort");
    }
    heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");

    const cellOf = (node) => node.body.rows[0].cells[heading.cellIndex];
    for (const parent of [this.root, ...this.nodes]) {
      parent.children.sort((a, b) => compareCells(cellOf(a), cellOf(b), isNumber, isDescending));
    }
    this.table.append(...descendants(this.root).map((node) => node.body));
    this.refresh();
  }

  refresh() {
    const matches = this.searchInput ? matchingRows(this.nodes, this.searchInput.value) : null;
    for (const node of this.root.children) {
      this.showOrHide(node, matches, !matches || leadsToMatch(node, matches));
    }
    this.describeShownRows(matches !== null);
  }

  // A search shows the matches and the rows above them in the tree, whatever was folded. A row that
  // the reader then opens shows all the rows inside it.
  showOrHide(node, matches, isVisible) {
    node.body.hidden = !isVisible || !isChosen(node.body);
    const isOpen = matches ? node.isOpenInSearch : node.isOpen;
    const showsChild = (child) => isOpen ?? leadsToMatch(child, matches);
    node.toggle?.setAttribute("aria-expanded", node.children.some(showsChild));
    for (const child of node.children) {
      this.showOrHide(child, matches, isVisible && showsChild(child));
    }
  }

  // Says how many rows are left, beside the search box and on paper.
  describeShownRows(isSearching) {
    const shown = [...this.table.tBodies].filter((body) => !body.hidden);
    for (const [index, body] of shown.entries()) {
      body.classList.toggle("unprinted", index >= MAX_PRINTED_ROWS);
    }
    const isFiltered = isSearching || this.nodes.some((node) => !isChosen(node.body));
    const count = `${shown.length} of ${this.nodes.length} rows`;
    if (this.searchOutput) {
      this.searchOutput.textContent = isFiltered ? count : "";
    }

    const notes = [];
    if (isSearching) {
      notes.push(`${count} are selected by “${this.searchInput.value}”.`);
    } else if (isFiltered) {
      notes.push(`${count} are selected.`);
    }
    if (shown.length > MAX_PRINTED_ROWS) {
      const printed = `The first ${MAX_PRINTED_ROWS} of ${shown.length} rows are printed`;
      notes.push(`${printed}; the page has the rest.`);
    }
    this.printNote.textContent = notes.join(" ");
  }
}

for (const table of all("table")) {
  new InteractiveTable(table);
}
