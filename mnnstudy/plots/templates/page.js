// Tabs, switches and tables. A section is drawn when it is first in view, so a large page opens at once.

// What the reader chose stands in the address, so that it lasts through a reload and can be shared.
const [, chosen] = location.hash.split("?");
const choices = new URLSearchParams(chosen);
const drawers = new Map(); // by section
const stale = new Set();
const tabs = [...document.querySelectorAll("main")];

const inView = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "1500px" },
);

function draw(section) {
  if (!stale.delete(section)) return;
  section.style.minHeight = `${section.offsetHeight}px`; // or the page would jump while it is empty
  drawers.get(section)();
  section.style.minHeight = "";
}

function invalidate(sections) {
  for (const section of sections) {
    stale.add(section);
    inView.unobserve(section);
    inView.observe(section); // which reports on it afresh
  }
}

function choose(key, value, sections) {
  choices.set(key, value);
  location.replace(`${location.hash.split("?")[0] || "#"}?${choices}`);
  invalidate(sections);
}

function showTab() {
  const links = [...document.querySelectorAll("nav a")];
  const wanted = location.hash.split("?")[0];
  const current = Math.max(0, links.findIndex((link) => link.hash.split("?")[0] === wanted));
  tabs.forEach((tab, place) => (tab.hidden = place !== current));
  links.forEach((link, place) => {
    link.ariaCurrent = place === current ? "page" : null;
    link.hash = `${link.hash.split("?")[0]}${choices.size ? `?${choices}` : ""}`;
  });
}

function switchable(section) {
  const buttons = [...section.querySelectorAll(".switch button")];
  const key = section.querySelector("h2").textContent;
  // Studies side by side switch together.
  const row = [...section.parentElement.children].filter((each) => each.querySelector(".figure-data"));
  buttons.forEach((button) => (button.onclick = () => choose(key, button.textContent, row)));
  return () => {
    const current = Math.max(0, buttons.findIndex((button) => button.textContent === choices.get(key)));
    buttons.forEach((button, place) => (button.ariaPressed = place === current));
    const views = JSON.parse(section.querySelector(".figure-data").textContent);
    drawFigures(section.querySelector(".figures"), views[current]);
  };
}

function prepareTable(section, table) {
  const text = section.querySelector(".table-data").textContent;
  section.querySelector(".csv").onclick = () => saveCsv(section, JSON.parse(text));
  for (const row of table.querySelectorAll("[data-runs]")) {
    const href = mlflowAddress(section, row.dataset.runs);
    row.cells[0].append(make("a", { href, target: "_blank", rel: "noopener" }, ...row.cells[0].childNodes));
  }
  const headings = [...table.querySelectorAll("th")];
  headings.forEach((heading, column) => (heading.onclick = () => sortTable(table, headings, column)));
}

function sortTable(table, headings, column) {
  const sign = headings[column].ariaSort === "descending" ? 1 : -1;
  headings.forEach((heading) => (heading.ariaSort = null));
  headings[column].ariaSort = sign > 0 ? "ascending" : "descending";
  const text = (row) => row.cells[column].textContent;
  const number = (row) => parseFloat(text(row));
  const compare = headings[column].matches(".text")
    ? (a, b) => sign * text(a).localeCompare(text(b), undefined, { numeric: true })
    : (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b));
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
}

/** `dashboard --watch` rewrites a small script beside the page, since a local page can fetch nothing else. */
function watch({ file, version }, wasSeen = false) {
  const script = make("script", { src: `${encodeURIComponent(file)}?${Date.now()}` });
  script.onload = () => {
    script.remove();
    if (window.dashboardVersion !== version) location.reload();
    else setTimeout(watch, 2000, { file, version }, true);
  };
  script.onerror = () => wasSeen && location.reload(); // the watch has ended
  document.head.append(script);
}

for (const section of document.querySelectorAll("section")) {
  const table = section.querySelector("table");
  if (table) prepareTable(section, table);
  if (section.querySelector(".figure-data")) drawers.set(section, switchable(section));
  if (section.dataset.explorer) {
    const related = document.querySelectorAll(`[data-explorer][data-study="${section.dataset.study}"]`);
    drawers.set(section, explorer(section, choices, (key, run) => choose(key, run, related)));
  }
}
let width = innerWidth; // a phone's height changes as it scrolls, which needs no new drawing
addEventListener("resize", () => width !== (width = innerWidth) && invalidate(drawers.keys()));
addEventListener("hashchange", showTab);
showTab();
invalidate(drawers.keys());
if (dataOf("watch")) watch(dataOf("watch"));
