"use strict";

function intervalPlot(systems, column) {
  const cells = systems.map((each) => each.cells[column]);
  const ends = cells.flatMap((cell) => [cell.score, ...(cell.ci ?? [])]);
  if (!ends.length) return "";
  const rough = Math.max(Math.max(...ends) - Math.min(...ends), 0.5) / 6;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.floor(Math.min(...ends) / step);
  const steps = Math.floor(Math.max(...ends) / step) + 1 - first;
  const at = (value) => `${(100 * (value / step - first)) / steps}%`;
  const rows = cells.flatMap(({ score, ci, rank }, row) => [
    element("span", { className: "name", title: systems[row].name }, systems[row].name),
    element(
      "span",
      { className: "track", title: `${score.toFixed(2)}, rank ${rank}` },
      ci ? element("span", { className: "bar", style: { left: at(ci[0]), right: `calc(100% - ${at(ci[1])})` } }) : "",
      element("span", { className: "dot", style: { left: at(score) } }),
    ),
    element("span", {}, score.toFixed(1)),
  ]);
  const ticks = Array.from({ length: steps + 1 }, (_, tick) => (first + tick) * step).map((value) =>
    element("span", { style: { left: at(value) } }, String(Number(value.toFixed(2)))),
  );
  const axis = element("span", { className: "axis" }, ...ticks);
  return element("div", { className: "plot", style: { "--steps": steps } }, ...rows, element("span"), axis);
}

function winMatrix(systems, column) {
  const cell = (one, other) => {
    if (one === other) return element("td");
    const [own, theirs] = [one.cells[column], other.cells[column]];
    const [className, mark] = own.beats.has(other.number) ? ["win", "+"] : theirs.beats.has(one.number) ? ["loss", "−"] : ["draw", ""];
    return element("td", { className, title: `${one.name} less ${other.name}: ${(own.score - theirs.score).toFixed(2)}` }, mark);
  };
  const numbers = systems.map((each, place) => element("th", { scope: "col", title: each.name }, String(place + 1)));
  const rows = systems.map((one, place) =>
    element("tr", {}, rowHead(one.name, element("span", { className: "place" }, String(place + 1))), ...systems.map((other) => cell(one, other))),
  );
  return element("table", { className: "matrix" }, element("tr", {}, element("td"), ...numbers), ...rows);
}

function heatMap(systems, panel) {
  const genres = panel.heads.flatMap((head, at) => ("genre" in head.dataset ? [{ at, name: head.dataset.genre }] : []));
  const shown = systems.filter((each) => genres.some(({ at }) => !isNaN(each.cells[at].score)));
  if (!shown.length) return element("p", {}, "No system covers a whole genre.");
  const cell = (system, at) => {
    const { score } = system.cells[at];
    if (isNaN(score)) return element("td", { className: "none" }, "–");
    const merits = shown.map((each) => each.cells[at].score * panel.sign).filter((value) => !isNaN(value));
    const [worst, best] = [Math.min(...merits), Math.max(...merits)];
    const heat = best > worst ? (score * panel.sign - worst) / (best - worst) : 0.5;
    return element("td", { className: "warm", style: { "--heat": heat } }, score.toFixed(1));
  };
  const header = element("tr", {}, element("td"), ...genres.map(({ name }) => element("th", { scope: "col" }, name)));
  const rows = shown.map((each) => element("tr", {}, rowHead(each.name), ...genres.map(({ at }) => cell(each, at))));
  return element("table", { className: "heat" }, header, ...rows);
}

function rowHead(name, ...before) {
  return element("th", { scope: "row", className: "name", title: name }, ...before, name);
}
