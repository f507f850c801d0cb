// One line's piece of the rails. The forward pass is drawn upside down: see lanes.js.

import { svg } from "./dom.js";
import { laneAfter, LAST_LANE } from "./lanes.js";

export const ROW_HEIGHT = 26;
const MIDDLE = ROW_HEIGHT / 2;
const LANE_WIDTH = 12;

const laneX = (lane) => 15 + lane * LANE_WIDTH;

/** A path from one lane at height `top` to another at `bottom`. */
function track(from, top, to, bottom) {
  const pull = 0.7 * (bottom - top);
  const [x0, x1] = [laneX(from), laneX(to)];
  return `M${x0} ${top}C${x0} ${top + pull} ${x1} ${bottom - pull} ${x1} ${bottom}`;
}

const through = (from, to = from) => track(from, 0, to, ROW_HEIGHT);
const arriving = (line) => track(laneAfter(line, line.turn), 0, line.lane, MIDDLE);
const leaving = (line, lane) => track(line.lane, MIDDLE, lane, ROW_HEIGHT);

/** The pieces at `line` of the rails that enter or leave the `current` line. */
function litPieces(line, current) {
  if (line === current) {
    return [
      ...(line.route.length ? [arriving(line)] : []),
      ...[...line.leaving].map((to) => leaving(line, to)),
    ];
  }
  const pieces = new Set();
  for (const end of line.turn < current.turn ? [current] : current.sources) {
    const [above, below] = [laneAfter(end, line.turn - 1), laneAfter(end, line.turn)];
    if (end === line) pieces.add(arriving(line));
    else if (end.turn > line.turn && above !== undefined) pieces.add(through(above, below));
    if (end === current && line.sources.includes(end)) pieces.add(leaving(line, below));
  }
  return [...pieces];
}

function railNode(node, x) {
  const shape = (tag, attributes) => svg(tag, { class: "tgs-node", ...attributes });
  if (node.children) return shape("rect", { x: x - 5, y: MIDDLE - 5, width: 10, height: 10, rx: 3 });
  if (node.kind === "step") return shape("circle", { cx: x, cy: MIDDLE, r: 3.75 });
  return shape("path", { d: `M${x} ${MIDDLE - 5}l5 5l-5 5l-5 -5z` });
}

/** All that is drawn beside a line, as plain data. */
export function railAt(line, current, laneCount) {
  const plain = line.passing.filter((lane) => lane !== LAST_LANE).map((lane) => through(lane));
  if (line.route.length) plain.push(arriving(line));
  if (line.joining !== undefined) plain.push(through(line.joining, line.lane));
  for (const lane of line.leaving) plain.push(leaving(line, lane));
  return {
    width: laneX(laneCount),
    x: laneX(line.lane),
    plain: plain.join(""),
    shared: line.passing.includes(LAST_LANE) ? through(LAST_LANE) : "",
    lit: litPieces(line, current).join(""),
  };
}

export function drawRail(rail, node, backward) {
  const path = (kind) => rail[kind] !== "" && svg("path", { class: `tgs-track tgs-${kind}`, d: rail[kind] });
  const transform = backward ? null : `translate(0 ${ROW_HEIGHT}) scale(1 -1)`;
  return svg(
    "svg",
    { class: "tgs-rail", width: rail.width, height: ROW_HEIGHT, "aria-hidden": "true" },
    svg("g", { transform }, path("plain"), path("shared"), path("lit"), !node.open && railNode(node, rail.x)),
  );
}
