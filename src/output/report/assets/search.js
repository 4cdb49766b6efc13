// Finds a table's rows by the same patterns as `rooftrace ops --filter`: case is ignored, * matches
// anything, and text without * may be any part of a name.

// Sizes are shown as 16×559 and [16,559], and typed as 16x559.
function asTyped(text) {
  return text.toLowerCase().replace(/[×,]/g, "x").replaceAll("_", " ");
}

class NamePattern {
  constructor(text) {
    this.pieces = text.trim().split(/[*…]/).map(asTyped);
  }

  // Whether the pattern matches all of the name.
  is(name) {
    let rest = asTyped(name);
    if (this.pieces.length === 1) return rest === this.pieces[0];
    if (!rest.startsWith(this.pieces[0])) return false;
    rest = rest.slice(this.pieces[0].length);
    for (const piece of this.pieces.slice(1, -1)) {
      const start = rest.indexOf(piece);
      if (start < 0) return false;
      rest = rest.slice(start + piece.length);
    }
    return rest.endsWith(this.pieces.at(-1));
  }

  isIn(name) {
    return this.pieces.length === 1 ? asTyped(name).includes(this.pieces[0]) : this.is(name);
  }
}

function listed(names) {
  return names?.split("¦") ?? [];
}

// The names that a row shows, with the words that stand for them.
function ownNames(body) {
  const shown = all("td:not(.number, .note)", body.rows[0]).map((cell) => cell.textContent.trim());
  return [...shown, ...listed(body.dataset.words)];
}

// The rows that a query finds, or null if the query is empty. Only if no row has the text itself are
// the rows' kernels, modules and fixes searched, first for a whole name.
function matchingRows(nodes, query) {
  if (!query.trim()) return null;
  const pattern = new NamePattern(query);
  const tests = [
    (body) => ownNames(body).some((name) => pattern.isIn(name)) || pattern.is(body.dataset.family ?? ""),
    (body) => listed(body.dataset.otherNames).some((name) => pattern.is(name)),
    (body) => listed(body.dataset.otherNames).some((name) => pattern.isIn(name)),
  ];
  for (const test of tests) {
    const found = nodes.filter((node) => test(node.body));
    if (found.length) return new Set(found);
  }
  return new Set();
}
