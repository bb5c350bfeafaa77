const PAGE_ROW_COUNT = 200;
const UNSPACED_SCRIPT = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const getElement = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");
const formatScore = (score) => score?.toFixed(2) ?? "";
const foldText = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

const { nodes, edges } = JSON.parse(getElement("graph").textContent);
const nodesById = new Map(nodes.map((node) => [node.id, node]));
const types = [...Map.groupBy(nodes, (node) => node.type).values()].sort((a, b) => b.length - a.length);
types.forEach((members, index) => {
  for (const node of members) {
    node.color = COLORS[Math.min(index, COLORS.length - 1)];
    node.searchText = foldText([node.name, node.type, ...node.aliases].join("\n"));
  }
});
edges.forEach((edge, index) => {
  const source = nodesById.get(edge.source), target = nodesById.get(edge.target);
  const searchTexts = [source.searchText, target.searchText, foldText(edge.relation)];
  Object.assign(edge, { index, source, target, searchTexts });
});
const state = { order: "count", matches: [], selectedIndex: null };

/** The entity is in the URL's fragment, so that the Back button returns to the previous one. */
function getFocusedNode() {
  return nodesById.get(location.hash.slice(1));
}

function filterEdges() {
  const words = foldText(getElement("search").value).split(/\s+/).filter(Boolean);
  const relation = getElement("relation").value, minScore = getElement("score").valueAsNumber;
  const node = getFocusedNode();
  const matches = edges.filter(
    (edge) =>
      (!node || edge.source === node || edge.target === node) &&
      (!relation || edge.relation === relation) &&
      (edge.score ?? 1) >= minScore &&
      words.every((word) => edge.searchTexts.some((text) => text.includes(word))),
  );
  return matches.sort((a, b) => b[state.order] - a[state.order]);
}

function createNodeLink(node) {
  return createElement("a", { href: `#${node.id}`, title: node.type ?? "", dir: "auto" }, node.name);
}

function appendRows() {
  const rows = getElement("rows"), start = rows.childElementCount;
  for (const edge of state.matches.slice(start, start + PAGE_ROW_COUNT)) {
    const values = [edge.source.name, edge.relation, edge.target.name, formatCount(edge.count), formatScore(edge.score)];
    const cells = values.map((value) => createElement("td", { dir: "auto" }, value));
    rows.append(createElement("tr", { "data-edge": edge.index, tabindex: 0 }, ...cells));
  }
  getElement("more").hidden = rows.childElementCount === state.matches.length;
  markSelectedEdge();
}

function renderEntity() {
  const node = getFocusedNode();
  getElement("entity").replaceChildren();
  if (!node) return;
  const details = [node.type, node.aliases.length && `also ${node.aliases.join(", ")}`].filter(Boolean);
  getElement("entity").append(
    createElement("a", { href: "#" }, "Show all entities"),
    createElement("strong", { dir: "auto" }, node.name),
    createElement("span", { class: "muted" }, details.map((text) => ` · ${text}`).join("")),
  );
}

function renderDiagram() {
  const drawn = drawDiagram(getElement("diagram"), state.matches);
  const colors = new Map(drawn.flatMap((edge) => [edge.source, edge.target]).map((node) => [node.type, node.color]));
  const items = [...colors].map(([type, color]) => createElement("span", { style: `color: ${color}` }, `● ${type ?? "no type"}`));
  if (drawn.length < state.matches.length) {
    items.push(`${drawn.length} of ${formatCount(state.matches.length)} facts are drawn. Search, or click a node.`);
  }
  getElement("legend").replaceChildren(...items);
  markSelectedEdge();
}

function render() {
  state.matches = filterEdges();
  getElement("summary").textContent = `${formatCount(state.matches.length)} of ${formatCount(edges.length)} facts`;
  getElement("score-value").textContent = formatScore(getElement("score").valueAsNumber);
  for (const button of document.querySelectorAll("[data-order]")) {
    button.ariaPressed = button.dataset.order === state.order;
  }
  getElement("rows").replaceChildren();
  getElement("facts").scrollTop = 0;
  appendRows();
  renderEntity();
  renderDiagram();
}

/** Returns the parts of `text`, with the names of the two entities of `edge` marked. */
function markNames(text, edge) {
  const names = [["subject", edge.source], ["object", edge.target]]
    .flatMap(([role, node]) => [node.name, ...node.aliases].map((name) => ({ role, name })))
    .sort((a, b) => b.name.length - a.name.length);
  const groups = names.map(({ name }) => {
    const group = `(${name.split(" ").map(RegExp.escape).join("\\s+")})`;
    return UNSPACED_SCRIPT.test(text) ? group : `(?<![\\p{L}\\p{N}])${group}(?![\\p{L}\\p{N}])`;
  });
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(new RegExp(groups.join("|"), "gu"))) {
    const { role } = names[match.slice(1).findIndex(Boolean)];
    parts.push(text.slice(end, match.index), createElement("mark", { class: role }, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

function markSelectedEdge() {
  for (const element of document.querySelectorAll("[data-edge]")) {
    element.classList.toggle("selected", Number(element.dataset.edge) === state.selectedIndex);
  }
}

function selectEdge(edge) {
  state.selectedIndex = edge.index;
  markSelectedEdge();
  const score = edge.score === null ? "" : ` · score ${formatScore(edge.score)}`;
  const heading = createElement(
    "h2", {},
    createElement("mark", { class: "subject" }, createNodeLink(edge.source)), " ",
    createElement("strong", {}, edge.relation), " ",
    createElement("mark", { class: "object" }, createNodeLink(edge.target)),
    createElement("span", { class: "muted" }, ` · count ${formatCount(edge.count)}${score}`),
  );
  const sentences = edge.evidence.map(({ id, text }) =>
    createElement("p", { class: "text", dir: "auto" }, ...markNames(text, edge), " ", createElement("bdi", { class: "muted" }, id ?? "")),
  );
  if (!sentences.length) sentences.push(createElement("p", { class: "muted" }, "The input has no sentence for this fact."));
  getElement("evidence").replaceChildren(heading, ...sentences);
  getElement("evidence").scrollTop = 0;
}

function handleActivation({ target }) {
  const { edge, order } = target.closest("[data-edge], [data-order]")?.dataset ?? {};
  if (edge) selectEdge(edges[edge]);
  if (order) {
    state.order = order;
    render();
  }
}

for (const [relation, members] of [...Map.groupBy(edges, (edge) => edge.relation)].sort(([a], [b]) => a.localeCompare(b))) {
  getElement("relation").append(new Option(`${relation} (${formatCount(members.length)})`, relation));
}
getElement("search").addEventListener("input", render);
getElement("score").addEventListener("input", render);
getElement("relation").addEventListener("change", render);
getElement("filters").addEventListener("submit", (event) => event.preventDefault());
getElement("more").addEventListener("click", appendRows);
getElement("rows").addEventListener("keydown", (event) => event.key === "Enter" && handleActivation(event));
addEventListener("click", handleActivation);
addEventListener("resize", renderDiagram);
addEventListener("hashchange", () => {
  // The search found the entity, and would now hide some of its facts.
  getElement("search").value = "";
  render();
});
render();
