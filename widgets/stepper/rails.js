// The rails beside the rows, laid out as `git log --graph` lays out commits.
//
// The layout always runs from results towards their inputs. That is down the list in a sweep. In the
// forward pass it is up the list, and each piece is drawn upside down.

import { svg } from "./dom.js";

export const ROW_HEIGHT = 26;
const LANE_WIDTH = 12;
const MARGIN = 15;
const SHARED_LANE = 5; // rails beyond the fifth run together in this one, which is drawn dotted

/** For each line, the other lines that computed its inputs, farthest first. */
function sourceLines(pass, lines, lineOf) {
  const direction = pass.backward ? 1 : -1;
  const sources = lines.map(() => new Set());
  for (const row of pass.rows) {
    const from = lineOf[row.index];
    for (const { index } of row.sources) {
      if ((lineOf[index] - from) * direction > 0) sources[from].add(lineOf[index]);
    }
  }
  return sources.map((set) => [...set].sort((a, b) => (b - a) * direction));
}

/** Give each line its piece of the rails, as `line.rail`. Returns the width that they need. */
export function layRails(pass, lines, lineOf) {
  const sources = sourceLines(pass, lines, lineOf);
  const laneTo = new Map(); // the lane of the rail that is on its way to a line
  const load = new Array(SHARED_LANE + 1).fill(0);
  const freeLane = () => load.findIndex((rails, lane) => rails === 0 || lane === SHARED_LANE);
  let widest = 0;
  for (let n = 0; n < lines.length; n++) {
    const at = pass.backward ? n : lines.length - 1 - n;
    const arrives = laneTo.has(at);
    const lane = arrives ? laneTo.get(at) : freeLane();
    if (arrives) load[lane]--;
    const busy = load.flatMap((rails, other) => (rails ? [other] : []));
    const leaves = new Set();
    let joining; // a lane further right, whose rail moves over into this line's lane
    for (const source of sources[at]) {
      const isFree = load[lane] === 0 && lane < SHARED_LANE;
      if (isFree && laneTo.get(source) > lane) {
        joining = laneTo.get(source);
        load[joining]--;
        laneTo.delete(source);
      }
      if (!laneTo.has(source)) {
        laneTo.set(source, isFree ? lane : freeLane());
        load[laneTo.get(source)]++;
      }
      leaves.add(laneTo.get(source));
    }
    const passing = busy.filter((other) => other !== joining || (other === SHARED_LANE && load[other] > 0));
    lines[at].rail = { lane, arrives, passing, joining, leaves: [...leaves] };
    if (!lines[at].node.open) widest = Math.max(widest, lane, ...leaves);
  }
  return MARGIN + widest * LANE_WIDTH + 12;
}

function railNode(node, x, y) {
  if (node.children)
    return svg("rect", { class: "tgs-node", x: x - 5, y: y - 5, width: 10, height: 10, rx: 3 });
  if (node.kind === "step") return svg("circle", { class: "tgs-node", cx: x, cy: y, r: 3.75 });
  return svg("path", { class: "tgs-node", d: `M${x} ${y - 5}l5 5l-5 5l-5 -5z` });
}

export function drawRail({ node, rail }, width, backward) {
  const laneX = (lane) => MARGIN + lane * LANE_WIDTH;
  const [x, middle, bottom] = [laneX(rail.lane), ROW_HEIGHT / 2, ROW_HEIGHT];
  const track = (lane, d) =>
    svg("path", { class: `tgs-track${lane === SHARED_LANE ? " tgs-shared" : ""}`, d });
  const bend = (to) => `M${x} ${middle}C${x} ${middle + 9} ${to} ${bottom - 9} ${to} ${bottom}`;
  const join = (from) => `M${from} 0V${middle - 4}C${from} ${bottom - 5} ${x} ${bottom - 9} ${x} ${bottom}`;
  const upsideDown = backward ? null : `translate(0 ${ROW_HEIGHT}) scale(1 -1)`;
  return svg(
    "svg",
    { class: "tgs-rail", width, height: ROW_HEIGHT, "aria-hidden": "true" },
    svg(
      "g",
      { transform: upsideDown },
      rail.passing.map((lane) => track(lane, `M${laneX(lane)} 0V${bottom}`)),
      rail.arrives && track(rail.lane, `M${x} 0V${middle}`),
      rail.joining !== undefined && track(rail.lane, join(laneX(rail.joining))),
      rail.leaves.map((lane) => track(lane, bend(laneX(lane)))),
      !node.open && railNode(node, x, middle),
    ),
  );
}
