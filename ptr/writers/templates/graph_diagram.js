const MAX_DRAWN_EDGE_COUNT = 50, MAX_LABELED_EDGE_COUNT = 20, MAX_LABEL_LENGTH = 22;
const COLORS = ["#0969da", "#bc4c00", "#1a7f37", "#8250df", "#bf3989", "#1b7c83", "#9a6700", "#59636e"];

/** Children that are strings become text nodes, so the input's text is never markup. */
function createElement(tag, attributes, ...children) {
  const element = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Returns the first of `edges` and those that connect to it, so that a sample is not just pairs. */
function selectConnectedEdges(edges) {
  const selected = new Set(), nodes = new Set();
  const isNew = (edge) => !selected.has(edge);
  const isAdjacent = (edge) => isNew(edge) && (nodes.has(edge.source) || nodes.has(edge.target));
  while (selected.size < Math.min(edges.length, MAX_DRAWN_EDGE_COUNT)) {
    const edge = edges.find(isAdjacent) ?? edges.find(isNew);
    selected.add(edge);
    nodes.add(edge.source).add(edge.target);
  }
  return [...selected];
}

function shortenLabel(text) {
  const characters = [...text];
  return characters.length > MAX_LABEL_LENGTH ? `${characters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : text;
}

/** Returns the path from `a` to `b` and its midpoint and slope. Parallel edges differ in `index`. */
function computeCurve(a, b, index) {
  if (a === b) {
    const size = 40 + 20 * index;
    return { path: `M${a.x},${a.y}c${-size},${size} ${size},${size} 5,7`, x: a.x, y: a.y + 0.75 * size, angle: 0 };
  }
  const length = Math.hypot(b.x - a.x, b.y - a.y) || 1, bend = 14 + 30 * index;
  const x = (a.x + b.x) / 2, y = (a.y + b.y) / 2;
  const dx = (bend * (a.y - b.y)) / length, dy = (bend * (b.x - a.x)) / length;
  const gap = 8 / Math.hypot(b.x - x - dx, b.y - y - dy);
  const end = `${b.x - (b.x - x - dx) * gap},${b.y - (b.y - y - dy) * gap}`;
  const angle = (Math.atan((b.y - a.y) / (b.x - a.x)) * 180) / Math.PI;
  return { path: `M${a.x},${a.y}Q${x + dx},${y + dy} ${end}`, x: x + dx / 2, y: y + dy / 2, angle };
}

function drawEdge(edge, { path, x, y, angle }, hasLabel) {
  const transform = `translate(${x} ${y}) rotate(${angle})`;
  const width = Math.min(4, 1 + Math.log10(edge.count));
  return createElement(
    "svg:g", { class: "edge", "data-edge": edge.index },
    createElement("svg:title", {}, `${edge.source.name} → ${edge.relation} → ${edge.target.name}`),
    createElement("svg:path", { class: "target", d: path }),
    createElement("svg:path", { class: "line", d: path, "stroke-width": width, "marker-end": "url(#arrow)" }),
    createElement("svg:text", { y: 3, transform }, hasLabel ? shortenLabel(edge.relation) : ""),
  );
}

function drawNode(node, { x, y }) {
  return createElement(
    "svg:a", { class: "node", href: `#${node.id}` },
    createElement("svg:title", {}, node.type ? `${node.name} (${node.type})` : node.name),
    createElement("svg:circle", { cx: x, cy: y, r: 6, fill: node.color }),
    createElement("svg:text", { x, y: y - 10 }, shortenLabel(node.name)),
  );
}

/** Moves each label that overlaps an earlier one to the other side of its node. */
function separateLabels(labels) {
  const boxes = [];
  const overlaps = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < 12;
  for (const [label, box] of labels.map((each) => [each, each.getBBox()])) {
    if (boxes.some((other) => overlaps(box, other))) {
      label.setAttribute("dy", 28);
      box.y += 28;
    }
    boxes.push(box);
  }
}

/** Draws some of `edges` in `svg`, and returns those. */
function drawDiagram(svg, edges) {
  const drawn = selectConnectedEdges(edges), parallelCounts = new Map();
  const positions = computeLayout(drawn, svg.clientWidth, svg.clientHeight);
  const marker = createElement(
    "svg:marker",
    { id: "arrow", markerUnits: "userSpaceOnUse", markerWidth: 9, markerHeight: 8, refX: 8, refY: 4, orient: "auto" },
    createElement("svg:path", { d: "M0,0L9,4L0,8z", fill: "context-stroke" }),
  );
  svg.replaceChildren(marker);
  for (const edge of drawn) {
    const key = `${edge.source.id} ${edge.target.id}`, index = parallelCounts.get(key) ?? 0;
    parallelCounts.set(key, index + 1);
    const curve = computeCurve(positions.get(edge.source), positions.get(edge.target), index);
    svg.append(drawEdge(edge, curve, drawn.length <= MAX_LABELED_EDGE_COUNT));
  }
  for (const [node, position] of positions) svg.append(drawNode(node, position));
  separateLabels([...svg.querySelectorAll(".node text")]);
  return drawn;
}
