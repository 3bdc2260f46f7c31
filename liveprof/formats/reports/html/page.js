"use strict";

const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const range = (items) => items.map((_, index) => index);

// Each of these takes the figures from charts.py, and returns Plotly's traces and layout.
const CHARTS = {
  bars({ labels, parts }) {
    const traces = parts.map(({ name, shares }) => ({
      type: "bar",
      orientation: "h",
      name,
      x: shares,
      y: range(labels),
      text: shares.map((share) => (share >= 0.07 ? `${name} ${Math.round(100 * share)}%` : "")),
      textposition: "inside",
      insidetextanchor: "middle",
      hovertemplate: "%{x:.1%}",
      marker: name === "idle" ? { color: color("idle") } : {},
    }));
    const layout = {
      barmode: "stack",
      height: 64 + 34 * labels.length,
      uniformtext: { mode: "hide", minsize: 12 },
      xaxis: { range: [0, 1], visible: false, fixedrange: true },
      yaxis: { tickvals: range(labels), ticktext: labels, ticksuffix: " ", autorange: "reversed", automargin: true, fixedrange: true },
    };
    return [traces, layout];
  },

  flame(blocks) {
    const trace = {
      type: "icicle",
      ids: range(blocks).map((index) => `block${index}`),
      parents: blocks.map(({ parent }) => (parent === null ? "" : `block${parent}`)),
      labels: blocks.map(({ name }) => name),
      values: blocks.map(({ size }) => size),
      hovertext: blocks.map(({ about }) => about),
      hoverinfo: "text",
      branchvalues: "total",
      tiling: { orientation: "v" },
      leaf: { opacity: 1 },
      pathbar: { visible: false },
      textposition: "middle left",
      textfont: { color: color("text"), size: 12 },
      marker: { colors: blocks.map(({ kind }) => color(kind)), line: { color: color("card"), width: 1 } },
    };
    const levels = 1 + blocks.at(-1).depth;
    return [[trace], { height: 12 + 26 * levels, uniformtext: { mode: "hide", minsize: 11 } }];
  },

  memory(lines) {
    const most = Math.max(...lines.flatMap(({ bytes }) => bytes), 1);
    const power = Math.min(Math.floor(Math.log2(most) / 10), 4);
    const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
    const traces = lines.map(({ name, seconds, bytes, texts }) => ({
      type: "scatter",
      mode: "lines",
      name,
      x: seconds,
      y: bytes.map((size) => size / 1024 ** power),
      hovertext: texts,
      hoverinfo: "text+name",
    }));
    const axis = { gridcolor: color("rule"), zerolinecolor: color("rule"), automargin: true };
    const layout = {
      height: 300,
      hovermode: "x",
      xaxis: { ...axis, ticksuffix: " s" },
      yaxis: { ...axis, ticksuffix: ` ${unit} `, rangemode: "tozero" },
    };
    return [traces, layout];
  },
};

function drawCharts() {
  for (const element of document.querySelectorAll(".chart")) {
    const [traces, own] = CHARTS[element.dataset.kind](JSON.parse(element.dataset.figures));
    const layout = {
      paper_bgcolor: color("card"),
      plot_bgcolor: color("card"),
      font: { color: color("text"), family: "system-ui, sans-serif", size: 13 },
      colorway: color("series").split(" "),
      margin: { l: 4, r: 4, t: 4, b: 4 },
      showlegend: true,
      legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
      hoverlabel: { namelength: -1 },
      ...own,
    };
    Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
  }
}

// Figures sort from the largest at first, and those that are unknown stay last either way.
function sortBy(heading) {
  const isFigure = heading.classList.contains("figure");
  const before = heading.getAttribute("aria-sort");
  const sign = (before ? before === "ascending" : isFigure) ? -1 : 1;
  const cell = (row) => row.cells[heading.cellIndex];
  const value = (row) => sign * Number(cell(row).dataset.value ?? sign * Number.MAX_VALUE);
  const compare = isFigure
    ? (a, b) => value(a) - value(b)
    : (a, b) => sign * cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true });
  const body = heading.closest("table").tBodies[0];
  body.append(...[...body.rows].sort(compare));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
drawCharts();
