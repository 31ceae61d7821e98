
// The page of an audit: a row for each guard, the worst first, and a dialog for one.

const CATCHERS = { exploration: "exploration", case: "a pinned case", test: "a test" };
const WORST_FIRST = ["survived", "timeout", "inconclusive", "invalid", "caught"];

function openGuard(guard) {
  openDialog(
    String(report.guards.indexOf(guard)),
    guard.mark,
    texts[guard.name],
    guard.reasons.map((reason) => make("p", {}, texts[reason])),
    make("h3", {}, `The change, at ${texts[guard.place]}`),
    make("pre", {}, texts[guard.diff]),
    guard.story && story(guard.story),
    command("Audit this guard alone", texts[guard.command]),
    guard.replay !== null && command("Replay the trial, once you have made the change", texts[guard.replay]),
  );
}

function guardRow(guard) {
  const cells = [make("td", {}, CATCHERS[guard.by]), make("td", {}, texts[guard.check]), make("td.code", {}, texts[guard.place])];
  const name = make("td", {}, link(texts[guard.name], () => openGuard(guard)));
  return make("tr", {}, make("td", {}, mark(guard.mark)), name, cells);
}

function showAudit() {
  const ordered = WORST_FIRST.flatMap((verdict) => report.guards.filter((guard) => guard.mark === verdict));
  const [body, footer] = [make("tbody"), make("div")];
  const show = (text, onlyUncaught) => {
    const wanted = (guard) =>
      `${texts[guard.name]} ${texts[guard.place]}`.toLowerCase().includes(text) && !(onlyUncaught && guard.mark === "caught");
    body.replaceChildren();
    footer.replaceChildren(paged(body, ordered.filter(wanted), guardRow, 500));
  };
  show("", false);
  const heads = ["Verdict", "Guard", "Caught by", "Check", "Place"].map((name) => make("th", { scope: "col" }, name));
  document.title = "atmostonce audit";
  document.querySelector("main").append(
    make("h1", {}, document.title),
    make("p", {}, texts[report.summary]),
    filters("guards", "Only those not caught", show),
    make("div.scroll", {}, make("table.guards", {}, make("thead", {}, make("tr", {}, heads)), body)),
    footer,
  );
  followAddress((number) => report.guards[number] && openGuard(report.guards[number]));
}

showAudit();
