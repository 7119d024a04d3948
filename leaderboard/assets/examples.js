"use strict";

const PAGE = 50;
const MAX_CELLS = 1e6; // of the table that a diff fills
const form = document.querySelector(".controls");
const more = document.getElementById("more");
const list = document.getElementById("segments");
let waiting = [];

// Both texts, with the words that are not in their longest common subsequence marked.
function diff(...texts) {
  const [a, b] = texts.map((text) => text.match(/\s*(?:[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]|[\p{L}\p{M}\p{N}]+|\S)/gu) ?? []);
  if (a.length * b.length > MAX_CELLS) return texts.map((text) => [text]);
  const same = (i, j) => a[i].trim() === b[j].trim();
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const [left, right] = [[], []];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (i < a.length && j < b.length && same(i, j)) {
      left.push(a[i++]);
      right.push(b[j++]);
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) {
      left.push(element("del", {}, a[i++]));
    } else {
      right.push(element("ins", {}, b[j++]));
    }
  }
  return [left, right];
}

function chosen() {
  return [form.elements.a, form.elements.b].map((select) => examples.systems[select.selectedIndex]);
}

function segment(at) {
  const systems = chosen();
  const line = (label, className, ...content) => element("p", { className }, element("small", {}, label), ...content);
  const outputs = diff(...systems.map((each) => each.texts[at])).map((words, side) =>
    line(`${systems[side].name} · ${examples.metric} ${systems[side].scores[at].toFixed(1)}`, "", ...words),
  );
  return element(
    "article",
    {},
    element("h2", {}, `${examples.set}/${at}`),
    ...(examples.context[at].length ? [line("Context", "wide context", examples.context[at].join("\n"))] : []),
    line("Source", "", examples.source[at]),
    line("Reference", "", examples.references[at].join("\n")),
    ...outputs,
  );
}

function showMore() {
  list.append(...waiting.splice(0, PAGE).map(segment));
  more.hidden = !waiting.length;
}

function show() {
  const [a, b] = chosen();
  const wanted = form.elements.filter.value.toLowerCase();
  const lead = (at) => form.elements.order.value * (a.scores[at] - b.scores[at]);
  waiting = [...examples.source.keys()]
    .filter((at) => [examples.source[at], ...examples.references[at], a.texts[at], b.texts[at]].some((text) => text.toLowerCase().includes(wanted)))
    .sort((one, other) => lead(other) - lead(one));
  list.replaceChildren();
  showMore();
}

for (const select of [form.elements.a, form.elements.b]) {
  select.append(...examples.systems.map((each) => element("option", {}, each.name)));
}
form.elements.b.selectedIndex = Math.min(1, examples.systems.length - 1);
form.addEventListener("input", show);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
show();
