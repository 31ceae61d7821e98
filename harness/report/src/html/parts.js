// What both pages are made of. Strings only ever become text nodes and attribute values.
"use strict";

const { report, texts, steps } = JSON.parse(document.getElementById("data").textContent);
const dialog = document.querySelector("dialog");

// For each verdict: a sign and words, so that colour is never the only cue, and a tone.
const MARKS = {
  held: ["✓", "held", "good"],
  failed: ["✕", "failed", "bad"],
  deeper: ["▼", "fails with a further fault", "deep"],
  accepted: ["≈", "accepted", "odd"],
  error: ["!", "not judged", "odd"],
  untried: ["○", "untried", "plain"],
  unreached: ["○", "unreached", "plain"],
  holds: ["✓", "holds", "good"],
  fails: ["✕", "fails", "bad"],
  inconclusive: ["?", "inconclusive", "odd"],
  caught: ["✓", "caught", "good"],
  survived: ["✕", "survived", "bad"],
  invalid: ["!", "invalid", "odd"],
  timeout: ["…", "timeout", "odd"],
};

// `name` is a tag with its classes, as in "p.faint". Children that are null or false are left out.
function make(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function mark(verdict) {
  const [sign, words, tone] = MARKS[verdict];
  return make(`span.mark.${tone}`, {}, make("span", { ariaHidden: "true" }, `${sign} `), words);
}

function link(words, onclick) {
  return make("button.link", { onclick }, words);
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

// Fills `parent` a page at a time, and returns the button that adds the next.
function paged(parent, items, render, size) {
  let shown = 0;
  const more = make("button", { onclick: addPage });
  function addPage(event) {
    const added = items.slice(shown, (shown += size)).map(render);
    parent.append(...added);
    more.textContent = `Show more (${items.length - shown} left)`;
    more.hidden = shown >= items.length;
    if (event) added[0].querySelector("button, [aria-label]")?.focus();
  }
  addPage();
  return more;
}

// A search box and a tick box, which call `apply` with the lower-case text and the tick.
function filters(what, tickLabel, apply) {
  const oninput = () => apply(search.value.toLowerCase(), tick.checked);
  const search = make("input", { type: "search", placeholder: `Filter ${what}`, ariaLabel: `Filter ${what}`, oninput });
  const tick = make("input", { type: "checkbox", oninput });
  return make("div.bar", {}, search, make("label", {}, tick, ` ${tickLabel}`));
}

function sequence(places) {
  const all = places.map((place) => steps[place]);
  const calls = all.filter(([, to]) => to !== null);
  const callers = [...new Set(calls.map(([from]) => from))];
  const callees = [...new Set(calls.map(([, to]) => to))];
  const at = (element, first, last) => {
    element.style.gridColumn = `${first} / ${last}`;
    return element;
  };
  const row = ([from, to, what, result, struck]) => {
    const lane = callers.indexOf(from);
    if (to === null) {
      const who = texts[from] && make(lane < 0 ? "span" : "span.unseen", {}, `${texts[from]}: `);
      const aside = make("span.aside", {}, who, texts[what]);
      return make("li", {}, lane < 0 ? at(aside, 1, -1) : at(aside, 2 * lane + 1, 2 * lane + 3));
    }
    const span = [2 * lane + 2, 2 * (callers.length + callees.indexOf(to)) + 2];
    const call = make("span.call", {}, make("span.unseen", {}, `${texts[from]} to ${texts[to]}: `), texts[what]);
    const answer = make(struck ? "span.answer.struck" : "span.answer", {}, struck && "FAULT: ", texts[result]);
    return make("li", {}, at(call, ...span), (struck || texts[result]) && at(answer, ...span));
  };
  const lanes = [...callers, ...callees].map((name, lane) => at(make("b", {}, texts[name]), 2 * lane + 1, 2 * lane + 3));
  const list = make("ol.sequence", {}, make("li.lanes", { ariaHidden: "true" }, lanes), all.map(row));
  list.style.setProperty("--lanes", Math.max(lanes.length, 1));
  return make("div.scroll", {}, list);
}

function story([places, output]) {
  const printed = ([source, text]) => [make("p.faint", {}, `${texts[source]} printed:`), make("pre", {}, texts[text])];
  return [
    places.length > 0 && [make("h3", {}, "Timeline"), sequence(places)],
    output.length > 0 && [make("h3", {}, "Output"), output.map(printed)],
  ];
}

function command(heading, text) {
  const block = make("pre.command", {}, text);
  // Where the clipboard is out of reach, the text is at least selected.
  const copy = () => {
    getSelection().selectAllChildren(block);
    navigator.clipboard?.writeText(text).then(() => (button.textContent = "Copied"), () => {});
  };
  const button = make("button", { onclick: copy, ariaLive: "polite" }, "Copy");
  return [make("h3", {}, heading), block, button];
}

// `address` goes in the page's URL, so that what is open can be linked to.
function openDialog(address, verdict, title, ...body) {
  const heading = make("h2", { id: "opened", tabIndex: -1 }, verdict && mark(verdict), " ", title);
  const close = make("button", { onclick: () => dialog.close() }, "Close");
  dialog.replaceChildren(make("header", {}, heading, close), make("div", {}, body));
  if (!dialog.open) dialog.showModal();
  heading.focus();
  setAddress(address);
}

function setAddress(address) {
  try {
    history.replaceState(null, "", address ? `#${address}` : location.href.split("#")[0]);
  } catch {
    // A sandboxed frame has no address of its own.
  }
}

// Calls `open` with the numbers in the page's address, now and whenever it changes.
function followAddress(open) {
  const follow = () => location.hash && open(...location.hash.slice(1).split("-").map(Number));
  addEventListener("hashchange", follow);
  follow();
}

dialog.onclose = () => dialog.open || setAddress("");
