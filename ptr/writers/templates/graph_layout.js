const LAYOUT_STEP_COUNT = 200;

/** Returns a Map from each node of `edges` to a position in the `width` by `height` area. */
function computeLayout(edges, width, height) {
  const nodes = [...new Set(edges.flatMap((edge) => [edge.source, edge.target]))];
  // A spiral instead of random positions, so that a view always looks the same.
  const points = nodes.map((_, index) => ({
    x: Math.sqrt(index) * Math.cos(2.4 * index),
    y: Math.sqrt(index) * Math.sin(2.4 * index),
  }));
  const positions = new Map(nodes.map((node, index) => [node, points[index]]));
  const push = (a, b, getForce) => {
    const dx = a.x - b.x, dy = a.y - b.y, distance = Math.sqrt(dx * dx + dy * dy) + 0.01;
    const scale = getForce(distance) / distance;
    a.dx += dx * scale; a.dy += dy * scale;
    b.dx -= dx * scale; b.dy -= dy * scale;
  };
  // Fruchterman-Reingold, with gravity to keep separate components together.
  for (let step = LAYOUT_STEP_COUNT; step > 0; step--) {
    for (const point of points) Object.assign(point, { dx: -point.x, dy: -point.y });
    for (let a = 0; a < points.length; a++) {
      for (let b = 0; b < a; b++) push(points[a], points[b], (distance) => 1 / distance);
    }
    for (const { source, target } of edges) {
      push(positions.get(source), positions.get(target), (distance) => -0.3 * distance ** 2);
    }
    for (const point of points) {
      const scale = Math.min(0.2, step / LAYOUT_STEP_COUNT / Math.hypot(point.dx, point.dy));
      point.x += point.dx * scale;
      point.y += point.dy * scale;
    }
  }
  for (const [axis, size, margin] of [["x", width, 80], ["y", height, 28]]) {
    const values = points.map((point) => point[axis]);
    const min = Math.min(...values), max = Math.max(...values);
    const scale = Math.min(160, (size - 2 * margin) / (max - min));
    for (const point of points) point[axis] = size / 2 + (point[axis] - (min + max) / 2) * scale;
  }
  return positions;
}
