
// The page of a run: for each scenario its findings and its grid, and a dialog for a trial.

function planName(node) {
  const faults = [];
  for (let at = node; at.parent; at = at.parent) faults.unshift(texts[at.fault[0]]);
  return faults.join("; ") || "The baseline, with no fault";
}

function openPlan(scenario, node) {
  const { trial, parent } = node;
  const open = (other) => openPlan(scenario, other);
  const inSameCell = (other) => other !== node && other.fault[1] === node.fault[1] && other.fault[2] === node.fault[2];
  const variants = parent ? [...parent.children.values()].filter(inSameCell) : [];
  openDialog(
    trial ? `${report.indexOf(scenario)}-${node.number}` : "",
    trial?.mark,
    planName(node),
    parent?.parent && make("p", {}, "After ", link(planName(parent), () => open(parent))),
    trial ? trial.remarks.map((remark) => make("p", {}, texts[remark])) : make("p", {}, "Only longer plans were tried."),
    trial && (trial.story ? story(trial.story) : make("p.faint", {}, "Its timeline was not kept. Replay it to see it.")),
    trial && command("Replay", trial.replay.map((word) => texts[word]).join(" ")),
    variants.length > 0 && make("h3", {}, "The same fault, timed otherwise"),
    variants.map((other) => make("p", {}, mark(outlook(other)), " ", link(texts[other.fault[0]], () => open(other)))),
    parent && node.below > 0 && [make("h3", {}, `With further faults: ${count(node.below, "trial")}`), grid(scenario, node, open)],
  );
}

function scenarioBody(scenario) {
  const open = (node) => openPlan(scenario, node);
  const news = [...scenario.findings].sort((a, b) => (a.mark === "accepted") - (b.mark === "accepted"));
  const finding = (entry) => {
    const { node, story: told, replay } = scenario.trials[entry.trial];
    const heading = make("p", {}, mark(entry.mark), " ", link(planName(node), () => open(node)));
    const timeline = told && [
      make("summary", {}, "Timeline"),
      sequence(told[0]),
      make("pre", {}, replay.map((word) => texts[word]).join(" ")),
    ];
    return make(
      "div.finding",
      {},
      heading,
      make("p", {}, texts[entry.message]),
      entry.more.map((line) => make("p.faint", {}, texts[line])),
      timeline && make("details", { open: entry === news[0] && entry.mark === "failed" }, timeline),
    );
  };
  const findings = make("div");
  const present = new Set([...scenario.trials.map((trial) => trial.mark), ...[...scenario.tree.children.values()].map(outlook)]);
  return [
    scenario.summary !== null && make("p", {}, texts[scenario.summary]),
    scenario.problems.map(([why, told]) => make("div.finding", {}, make("p", {}, texts[why]), told && story(told))),
    news.length > 0 && make("h3", {}, count(news.length, "finding")),
    findings,
    paged(findings, news, finding, 5),
    scenario.tree.below > 0 && [
      make("h3", {}, "Points and faults"),
      grid(scenario, scenario.tree, open),
      make("div.bar.faint", {}, WORST_FIRST.filter((verdict) => present.has(verdict)).map(mark), "A blank does not apply, or was left out. Arrow keys move, and Enter opens a trial."),
    ],
    scenario.tree.trial && make("p", {}, link("Open the baseline", () => open(scenario.tree))),
    scenario.notes.map((note) => make("p.faint", {}, texts[note])),
  ];
}

// A scenario is drawn when it is first unfolded.
function scenarioSection(scenario, unfolded) {
  const heading = make("h2", {}, mark(scenario.verdict), " ", texts[scenario.name]);
  const section = make("details.scenario", { open: unfolded }, make("summary", {}, heading));
  section.ontoggle = () => section.open && section.children.length === 1 && section.append(make("div", {}, scenarioBody(scenario)));
  section.ontoggle();
  return section;
}

function showRun() {
  for (const scenario of report) scenario.tree = planTree(scenario.trials);
  const troubled = report.filter((scenario) => scenario.verdict !== "holds");
  const ordered = [...troubled, ...report.filter((scenario) => scenario.verdict === "holds")];
  const trials = report.reduce((sum, scenario) => sum + scenario.trials.length, 0);
  document.title = `atmostonce: ${report.length - troubled.length} of ${count(report.length, "scenario")} held`;
  document.querySelector("main").append(
    make("h1", {}, `${document.title}, in ${count(trials, "trial")}`),
    ...ordered.map((scenario, place) => scenarioSection(scenario, place < Math.min(Math.max(troubled.length, 3), 10))),
  );
  followAddress((scenario, number) => {
    const trial = report[scenario]?.trials[number];
    if (trial) openPlan(report[scenario], trial.node);
  });
}

showRun();
