
// The plans of a scenario as a tree, and a grid of points by faults for the children of any node.
// A large grid is one table for each process and link, drawn when it is unfolded.

const CELLS_AT_ONCE = 2000;
const WORST_FIRST = ["failed", "deeper", "error", "accepted", "untried", "held", "unreached"];
const worst = (verdicts) => WORST_FIRST.find((verdict) => verdicts.includes(verdict));

// A node is a plan. It has no trial if only longer plans were tried, as with a pinned case.
function planTree(trials) {
  const node = (parent, fault) => ({ parent, fault, children: new Map(), below: 0, marksBelow: new Set() });
  const root = node(null, null);
  trials.forEach((trial, number) => {
    let at = root;
    for (const fault of trial.faults) {
      at.below += 1;
      at.marksBelow.add(trial.mark === "failed" ? "deeper" : trial.mark);
      if (!at.children.has(fault[0])) at.children.set(fault[0], node(at, fault));
      at = at.children.get(fault[0]);
    }
    Object.assign(at, { trial, number });
    trial.node = at;
  });
  return root;
}

// What a plan came to, or one that goes on from it if that is worse.
function outlook(node) {
  return worst([node.trial?.mark, ...node.marksBelow]);
}

// A cell may have several plans: `late` lands at more than one moment.
function cellsOf(parent, points) {
  const rows = new Map(points.map((point) => [point, new Map()]));
  for (const child of parent.children.values()) {
    const [, kind, point] = child.fault;
    if (!rows.has(point)) rows.set(point, new Map());
    rows.get(point).set(kind, [...(rows.get(point).get(kind) ?? []), child]);
  }
  return [...rows];
}

const fails = (node) => ["failed", "deeper", "error"].includes(outlook(node));
const nodesOf = ([, cells]) => [...cells.values()].flat();

function grid(scenario, parent, open) {
  const rows = cellsOf(parent, parent.parent ? [] : scenario.points);
  if (rows.length <= 10) return table(scenario, rows, open);
  const groups = make("div");
  const show = (text, onlyFailures) => {
    const wanted = (row) => texts[row[0]].toLowerCase().includes(text) && (!onlyFailures || nodesOf(row).some(fails));
    const all = byLink(rows.filter(wanted));
    const section = ([name, rows]) => group(scenario, name, rows, open, all.length === 1 || text !== "");
    groups.replaceChildren(...(all.length > 0 ? all.map(section) : [make("p.faint", {}, "No point matches.")]));
  };
  show("", false);
  return [filters("points", "Only points with failures", show), groups];
}

// A point's first word is its process and its link.
function byLink(rows) {
  const groups = new Map();
  for (const row of rows) {
    const [name] = texts[row[0]].split(" ", 1);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(row);
  }
  return [...groups];
}

function group(scenario, name, rows, open, unfolded) {
  const nodes = rows.flatMap(nodesOf);
  const failing = nodes.filter(fails).length;
  const verdict = worst([...new Set(nodes.map(outlook))]);
  const numbers = `${count(rows.length, "point")}, ${count(nodes.length, "trial")}${failing ? `, ${failing} not held` : ""}`;
  const heading = make("summary", {}, verdict && mark(verdict), " ", make("b.code", {}, name.replace(":", " → ")), " ", make("span.faint", {}, numbers));
  const section = make("details.group", { open: unfolded || failing > 0 }, heading);
  section.ontoggle = () => section.open && section.children.length === 1 && section.append(...table(scenario, rows, open, name.length + 1));
  section.ontoggle();
  return section;
}

// The first `known` characters of each point's name are in the heading above the table.
function table(scenario, rows, open, known = 0) {
  const tried = new Set(rows.flatMap(([, cells]) => [...cells.keys()]));
  const kinds = [...new Set([...scenario.kinds, ...tried])].filter((kind) => tried.has(kind));
  const cell = (nodes, name) => {
    if (!nodes) return make("td", { tabIndex: -1 });
    const verdict = worst(nodes.map(outlook));
    const [sign, words, tone] = MARKS[verdict];
    const [title, plan] = [`${name}: ${words}`, nodes.find((node) => outlook(node) === verdict)];
    return make(`td.${tone}`, { tabIndex: -1, title, ariaLabel: title, plan }, sign);
  };
  const row = ([point, cells]) => {
    const each = kinds.map((kind) => cell(cells.get(kind), `${texts[kind]} at ${texts[point]}`));
    return make("tr", {}, make("th", { scope: "row" }, make("div", {}, texts[point].slice(known))), each);
  };
  const heads = kinds.map((kind) => make("th", { scope: "col" }, make("span", {}, texts[kind])));
  const head = make("thead", {}, make("tr", {}, make("th", { ariaLabel: "Point" }), heads));
  const body = make("tbody");
  const more = paged(body, rows, row, Math.ceil(CELLS_AT_ONCE / Math.max(kinds.length, 10)));
  (body.querySelector(".bad, .deep") ?? body.querySelector("[title]"))?.setAttribute("tabindex", 0);
  steer(body, open);
  return [make("div.scroll", {}, make("table.grid", { role: "grid", ariaLabel: "Points by faults" }, head, body)), more];
}

// A table is one stop for Tab, and the arrow keys move within it.
function steer(body, open) {
  body.addEventListener("focusin", ({ target }) => {
    body.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    target.tabIndex = 0;
  });
  body.onclick = ({ target }) => target.plan && open(target.plan);
  body.onkeydown = (event) => {
    const { key, target } = event;
    const [row, column] = [target.parentElement.sectionRowIndex, target.cellIndex];
    const [lastRow, lastColumn] = [body.rows.length - 1, target.parentElement.cells.length - 1];
    const moves = {
      ArrowUp: [row - 1, column], ArrowDown: [row + 1, column], ArrowLeft: [row, column - 1], ArrowRight: [row, column + 1],
      PageUp: [row - 15, column], PageDown: [row + 15, column], Home: [row, 1], End: [row, lastColumn],
    };
    const within = (number, least, most) => Math.min(Math.max(number, least), most);
    if (event.altKey || event.metaKey) return;
    if (key === "Enter" || key === " ") target.click();
    else if (key in moves) body.rows[within(moves[key][0], 0, lastRow)].cells[within(moves[key][1], 1, lastColumn)].focus();
    else return;
    event.preventDefault();
  };
}
