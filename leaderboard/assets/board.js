"use strict";

// The tables hold all the data. This sorts and filters them, and keeps the view in the address.
const form = document.querySelector(".controls");
const panels = [...document.querySelectorAll("[data-metric]")].map((node) => ({
  node,
  ...node.dataset,
  heads: [...node.querySelectorAll(".columns [data-name]")],
  systems: [...node.querySelectorAll(".ranked tr")].map((row, number) => ({
    row,
    number,
    name: row.dataset.name,
    cells: [...row.cells].slice(2).map((node) => ({
      node,
      score: Number(node.dataset.score), // NaN where the system has none
      rank: node.dataset.rank ?? "",
      ci: node.dataset.ci ? node.dataset.ci.split(" ").map(Number) : null,
      beats: new Set(node.dataset.beats ? node.dataset.beats.split(" ").map(Number) : []),
    })),
  })),
}));
const asked = new URLSearchParams(location.hash.slice(1));
const named = (name) => panels[0].heads.findIndex((head) => head.dataset.name === name);
let column = named(asked.get("by"));
let isReversed = false;
if (column < 0) column = panels[0].heads.findIndex((head) => "lead" in head.dataset);
form.elements.metric.value = asked.get("metric");

function show() {
  const metric = form.querySelector("[name=metric]:checked").value;
  const panel = panels.find((each) => each.metric === metric);
  for (const each of panels) each.node.hidden = each !== panel;
  panel.node.classList.toggle("plain", !form.elements.intervals.checked);

  const words = form.elements.filter.value.toLowerCase().split(/\s+/);
  for (const row of panel.node.querySelectorAll("[data-words]")) {
    const isBarred = "contaminated" in row.dataset && !form.elements.contaminated.checked;
    row.hidden = isBarred || !words.every((word) => row.dataset.words.toLowerCase().includes(word));
  }

  const merit = (system, at = column) => system.cells[at].score * panel.sign;
  const ranked = panel.systems.filter((each) => !isNaN(merit(each))).sort((a, b) => merit(b) - merit(a));
  const others = panel.systems.filter((each) => !ranked.includes(each));
  const rows = [...(isReversed ? [...ranked].reverse() : ranked), ...others];
  panel.node.querySelector(".ranked").append(...rows.map((each) => each.row));
  for (const each of rows) each.row.cells[0].textContent = each.cells[column].rank;
  panel.heads.forEach((head, at) => {
    head.ariaSort = at !== column ? null : panel.sign > 0 === isReversed ? "ascending" : "descending";
    const merits = rows.map((each) => merit(each, at)).filter((value) => !isNaN(value));
    const best = Math.max(...merits);
    for (const each of rows) {
      each.cells[at].node.classList.toggle("best", merits.length > 1 && merit(each, at) === best);
      each.cells[at].node.classList.toggle("sorted", at === column);
    }
  });

  const name = panel.heads[column].dataset.name;
  const visible = (systems) => systems.filter((each) => !each.row.hidden);
  for (const each of document.querySelectorAll("h2 [data-subject]")) each.textContent = `${panel.label}, ${name}`;
  document.querySelector("h2 [data-label]").textContent = panel.label;
  document.getElementById("intervals").replaceChildren(intervalPlot(visible(ranked), column));
  document.getElementById("wins").replaceChildren(winMatrix(visible(ranked), column));
  document.getElementById("heat").replaceChildren(heatMap(visible([...ranked, ...others]), panel));
  return { metric, by: name };
}

function change() {
  history.replaceState(null, "", `#${new URLSearchParams(show())}`);
}

for (const panel of panels) {
  panel.heads.forEach((head, at) =>
    head.addEventListener("click", () => {
      isReversed = at === column && !isReversed;
      column = at;
      change();
    }),
  );
}
form.addEventListener("input", change);
form.addEventListener("submit", (event) => event.preventDefault());
form.elements.contaminated.parentNode.hidden = !document.querySelector("[data-contaminated]");
document.getElementById("heat").parentNode.hidden = panels[0].heads.length === 1;
form.hidden = document.querySelector(".figures").hidden = false;
show();
