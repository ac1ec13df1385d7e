// The panels about one run. Each takes its section, the element to fill, the study and the run's place.

const [OUTSIDE, MEMBER, NEAREST, KINDS] = [0, 1, 2, 3]; // as in analysis/details.py
const MAX_OTHER_SEEDS = 9;
const titled = (text, rest = {}) => ({ title: { text }, ...rest });
const numbers = (count) => [...Array(count).keys()];
const runData = (section, place) => dataOf(`run-${section.dataset.study}-${place}`);

function drawCurves(section, body, study, place) {
  const run = study.runs[place];
  const drawn = numbers(study.runs.length).filter((other) => study.runs[other].shows.includes("curves"));
  const seeds = drawn.filter((other) => other !== place && study.runs[other].trial === run.trial);
  const isBase = (other) => study.runs[other].trial === study.base && study.runs[other].seed === run.seed;
  const lines = [
    ...seeds.slice(0, MAX_OTHER_SEEDS).map((other) => [other, "other seeds", { color: look.paleBlue }]),
    ...drawn
      .filter((other) => other !== place && isBase(other))
      .map((other) => [other, "base", { color: look.orange, dash: "dash", width: 1.5 }]),
    [place, "this run", { color: look.blue, width: 2.5 }],
  ].map(([other, name, line]) => ({ other, name, line, stages: runData(section, other).stages }));
  const { stages } = lines.at(-1);

  const figures = Object.entries(dashboard.curves)
    .filter(([metric]) => stages.some((stage) => metric in stage.values))
    .map(([metric, title]) => ({
      name: metric,
      height: 290,
      data: lines.map(({ other, name, line, stages }, number) => {
        const { x, y } = curveOf(stages, metric);
        return {
          ...{ x, y, name, line, legendgroup: name, showlegend: name !== lines[number + 1]?.name },
          mode: x.length < 4 ? "lines+markers" : "lines",
          customdata: x.map(() => String(other)),
          text: plain(study.runs[other].name, 60),
          hovertemplate: "%{text}<br>epoch %{x}: <b>%{y}</b><extra></extra>",
        };
      }),
      layout: {
        showlegend: lines.length > 1,
        xaxis: titled("epoch", { rangemode: "tozero", tickformat: ",d" }),
        legend: { y: 1.09 }, // above the stages' names
        yaxis: titled(title, metric.endsWith("loss") ? { type: "log", tickformat: "~g", minorloglabels: "complete" } : {}),
        margin: { t: 20 },
        ...stageMarks(stages),
      },
    }));
  drawFigures(body.appendChild(make("div", { className: "figures" })), figures);
}

function curveOf(stages, metric) {
  const [x, y] = [[], []];
  let done = 0;
  for (const { epochs, stride, values } of stages) {
    done += epochs;
    (values[metric] ?? []).forEach((value, place, all) => {
      x.push(done - stride * (all.length - 1 - place));
      y.push(value);
    });
  }
  return { x, y };
}

function stageMarks(stages) {
  const total = stages.reduce((sum, stage) => sum + stage.epochs, 0);
  const [shapes, annotations] = [[], []];
  let done = 0;
  for (const { name, epochs } of stages) {
    const line = { color: look.grey, width: 1, dash: "dot" };
    if (done) shapes.push({ type: "line", x0: done + 0.5, x1: done + 0.5, yref: "paper", y0: 0, y1: 1, line });
    // A short stage has room for its first letter alone.
    const text = epochs / total < 0.025 * name.length ? name[0] : name;
    const above = { x: done + (epochs + 1) / 2, y: 1, yref: "paper", yanchor: "bottom", showarrow: false };
    annotations.push({ ...above, text, hovertext: name, font: { size: 11, color: look.grey } });
    done += epochs;
  }
  return { shapes, annotations };
}

/** Class by superclass, after the first `count` frames. */
function kindsAfter(details, classes, count = details.frames.length) {
  const branches = details.superclasses.length;
  const kinds = classes.map(() => Array(branches).fill(OUTSIDE));
  for (const change of details.frames.slice(0, count).flatMap(([, changes]) => changes)) {
    const cell = Math.floor(change / KINDS);
    kinds[Math.floor(cell / branches)][cell % branches] = change % KINDS;
  }
  return kinds;
}

/** For each superclass: its name, and the labels of its nearest classes and of its further members. */
function groupsOf(details, classes) {
  const kinds = kindsAfter(details, classes);
  const those = (k, kind) => numbers(classes.length).filter((label) => kinds[label][k] === kind);
  return details.superclasses.map((name, k) => ({ name, nearest: those(k, NEAREST), further: those(k, MEMBER) }));
}

function drawLoad(section, body, study, place) {
  const [details, classes] = [runData(section, place), study.classes[study.runs[place].data]];
  const groups = groupsOf(details, classes);
  const bars = {
    ...{ type: "bar", y: details.load, marker: { color: look.blue }, hoverinfo: "text" },
    customdata: groups.map(() => String(place)),
    hovertext: groups.map(({ name, nearest, further }, k) => [
      `<b>branch ${plain(name)}</b>: ${(100 * details.load[k]).toFixed(1)}% of images`,
      `${nearest.length + further.length} classes`,
      plain(nearest.map((label) => classes[label]).join(", "), 70),
    ].join("<br>")),
  };
  const ticks = { tickvals: numbers(groups.length), ticktext: groups.map(({ name }) => plain(name, 16)) };
  const layout = { xaxis: titled("branch", ticks), yaxis: titled("images", { tickformat: ".0%", range: [0, 1.02] }) };
  const figure = { name: "load", data: [bars], layout, height: 260, is_wide: true, min_width: 20 * groups.length };
  drawFigures(body.appendChild(make("div", { className: "figures" })), [figure]);
}

function drawGroups(section, body, study, place) {
  const { data } = study.runs[place];
  const [classes, sheet, columns] = [study.classes[data], study.samples[data], dashboard.sheetColumns];
  const groups = groupsOf(runData(section, place), classes);
  const names = (labels) => labels.map((label) => classes[label]).join(", ");
  const chip = (label) => {
    const picture = make("i");
    const [x, y] = [label % columns, Math.floor(label / columns)];
    picture.style.cssText = `background-size: ${36 * columns}px; background-position: ${-36 * x}px ${-36 * y}px`;
    return make("span", {}, ...(sheet ? [picture] : []), classes[label]);
  };
  if (sheet) body.style.setProperty("--sheet", `url(data:image/png;base64,${sheet})`);
  for (const { name, nearest, further } of groups) {
    const counts = make("small", { title: names(further) }, `${nearest.length} nearest, ${further.length} further`);
    const members = make("div", { className: "classes" }, ...nearest.map(chip));
    body.append(make("div", { className: "group" }, make("div", {}, make("b", {}, name), counts), members));
  }
  // A spreadsheet runs text that begins like a formula, unless an apostrophe comes first.
  const cell = (text) => `"${text.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
  const rows = groups.map(({ name, nearest, further }) => [name, names(nearest), names(further)].map(cell));
  const onclick = () => saveCsv(section, ["superclass,nearest classes,further members", ...rows, ""].join("\n"));
  body.append(make("button", { className: "download csv", onclick }, "Download CSV"));
}

function drawMap(section, body, study, place) {
  const [details, classes] = [runData(section, place), study.classes[study.runs[place].data]];
  const order = groupsOf(details, classes).flatMap(({ nearest }) => nearest);
  const last = kindsAfter(details, classes);
  const slider = make("input", { type: "range", min: 1, max: details.frames.length, ariaLabel: "Epoch" });
  slider.value = slider.max;
  const reading = make("output");
  const holder = make("div", { className: "figures" });
  body.append(make("div", { className: "slider" }, slider, reading), holder);

  const { figure, columns } = mapFigure(order, classes, details.superclasses, holder.offsetWidth);
  const frame = () => {
    const kinds = kindsAfter(details, classes, Number(slider.value));
    const moved = kinds.filter((row, label) => row.indexOf(NEAREST) !== last[label].indexOf(NEAREST)).length;
    const overlap = kinds.flat().filter(Boolean).length / classes.length;
    reading.textContent =
      `Epoch ${details.frames[slider.value - 1][0]}: ${overlap.toFixed(1)} superclasses per class` +
      (moved ? `; classes that are yet to change their nearest: ${moved}` : "");
    const words = ["is not in", "is in", "is nearest to"];
    const describe = (label) => (kind, k) => `${plain(classes[label])} ${words[kind]} ${plain(details.superclasses[k])}`;
    return {
      z: columns.map((labels) => labels.map((label) => kinds[label])),
      hovertext: columns.map((labels) => labels.map((label) => kinds[label].map(describe(label)))),
    };
  };
  const { z, hovertext } = frame();
  figure.data.forEach((trace, column) => Object.assign(trace, { z: z[column], hovertext: hovertext[column] }));
  const [plot] = drawFigures(holder, [figure]);
  slider.oninput = () => Plotly.restyle(plot, frame());
}

/** The map, cut into as many columns as fit, so that every class's name has a row to itself. */
function mapFigure(order, classes, superclasses, width) {
  const [row, cell, letters] = [16, 17, 18];
  const longest = (names) => Math.min(letters, Math.max(...names.map((name) => name.length)));
  const [names, cells] = [24 + 7 * longest(classes), cell * superclasses.length];
  const count = Math.max(1, Math.min(Math.floor(width / (names + cells)), Math.ceil(order.length / 25)));
  const rows = Math.ceil(order.length / count);
  const columns = numbers(Math.ceil(order.length / rows)).map((column) => order.slice(column * rows, (column + 1) * rows));
  const whole = Math.max(width, names + cells);
  const pitch = Math.min(whole / columns.length, names + 2.5 * cells);
  const top = longest(superclasses) > 2 ? 20 + 7 * longest(superclasses) : 24;

  const layout = { margin: { l: 0, r: 0, t: top, b: 0 } };
  const bare = { showgrid: false, showline: false, ticks: "", ticklabelstandoff: 3, automargin: false, fixedrange: true, tickfont: { size: 11 } };
  const data = columns.map((labels, column) => {
    const id = column ? column + 1 : "";
    layout[`xaxis${id}`] = {
      ...{ ...bare, side: "top", anchor: `y${id}`, tickangle: top > 24 ? -90 : 0 },
      domain: [(column * pitch + names) / whole, ((column + 1) * pitch) / whole],
      tickvals: numbers(superclasses.length),
      ticktext: superclasses.map((name) => plain(name, letters)),
    };
    layout[`yaxis${id}`] = {
      ...{ ...bare, anchor: `x${id}`, range: [rows - 0.5, -0.5] },
      tickvals: numbers(labels.length),
      ticktext: labels.map((label) => plain(classes[label], letters)),
    };
    return {
      ...{ type: "heatmap", xaxis: `x${id}`, yaxis: `y${id}`, zmin: OUTSIDE, zmax: NEAREST },
      ...{ xgap: 2, ygap: 2, showscale: false, hoverinfo: "text" },
      colorscale: [[0, "#f1f3f5"], [0.5, look.paleBlue], [1, look.blue]],
    };
  });
  const figure = { name: "membership", data, layout, height: top + row * rows, is_wide: true, min_width: names + cells };
  return { figure, columns };
}

const EXPLORERS = { curves: drawCurves, load: drawLoad, groups: drawGroups, map: drawMap };

/** Gives the section its run picker. Returns the function that draws it. */
function explorer(section, choices, onPick) {
  const kind = section.dataset.explorer;
  const study = dashboard.studies[section.dataset.study];
  const places = numbers(study.runs.length).filter((place) => study.runs[place].shows.includes(kind));
  const options = places.map((value) => {
    const { name, state, collapse } = study.runs[value];
    return make("option", { value }, `${name}${state === "finished" ? "" : ` (${state})`}${collapse ? " ⚠" : ""}`);
  });
  const select = make("select", { ariaLabel: "Run" }, ...options);
  const link = make("a", { target: "_blank", rel: "noopener" }, "Open in MLflow");
  section.querySelector(".head").append(make("div", { className: "picker" }, select, link));
  const body = section.appendChild(make("div"));
  const key = `run of ${study.name}`;
  select.onchange = () => onPick(key, study.runs[select.value].mlflow);

  return () => {
    // The reader's run, or if it has nothing for this panel, the base or the best.
    const place = [
      (run) => run.mlflow === choices.get(key),
      ...study.preferred.map((trial) => (run) => run.trial === trial),
      () => true,
    ].map((fits) => places.find((each) => fits(study.runs[each]))).find((each) => each !== undefined);
    select.value = place;
    link.href = mlflowAddress(section, place);
    body.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    const { collapse } = study.runs[place];
    body.replaceChildren(...(collapse ? [make("p", { className: "flag" }, `⚠ Collapsed: ${collapse}.`)] : []));
    EXPLORERS[kind](section, body, study, place);
  };
}
