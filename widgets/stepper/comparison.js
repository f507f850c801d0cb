// Two runs side by side. One toolbar steers the run that was touched last, and the other follows.

import { createControls } from "./controls.js";
import { compareRuns } from "./difference.js";
import { button, emblem, fill, h } from "./dom.js";
import { plural } from "./format.js";
import { mainRow, readRun } from "./passes.js";
import { State } from "./state.js";
import { createBody, frame } from "./stepper.js";

/** The partner of `row`, or else of the nearest row that has one: before it, if there is any. */
function nearestPartner(partners, run, row) {
  const { rows } = row.pass;
  const paired =
    rows.findLast((other) => other.index <= row.index && partners.get(other)) ??
    rows.find((other) => partners.get(other));
  if (paired) return partners.get(paired);
  // The other run lacks this whole sweep, so it waits where the sweep was called.
  return row.pass.backward ? nearestPartner(partners, run, mainRow(run, rows[0])) : undefined;
}

function outcomeOf(chain) {
  if (chain.error) return h("span.outcome.alarm", emblem("failed"), chain.error.type);
  if (chain.findings.length)
    return h("span.outcome", emblem("origin"), plural(chain.findings.length, "finding"));
  return h("span.outcome", emblem("cleared"), "no error, no findings");
}

export function mountComparison(host, chains, labels) {
  const states = chains.map((chain) => new State(readRun(chain)));
  const { partners, differences } = compareRuns(states.map(({ run }) => run));
  const differenceAt = new Map(differences.flatMap((each) => each.pair.map((row) => [row, each])));
  for (const state of states) state.differing = new Set(differenceAt.keys());
  [states[0].other, states[1].other] = [states[1], states[0]];
  let leader = states.find((state) => state.row);

  const goToDifference = () => {
    const side = differences[0].pair[0] ? 0 : 1;
    states[side].select(differences[0].pair[side]);
  };
  const jump = differences.length
    ? [button("pill.differs", goToDifference, emblem("differs"), "go to where they part")]
    : [];
  const controls = leader && createControls(() => leader, ...jump);
  const verdict = h("div.notice.differs", { "aria-live": "polite" });

  function describe() {
    const difference = leader && differenceAt.get(leader.row);
    const side = (i) => [h("b", difference.sides[i]), ` (${labels[i]})`];
    let words = differences.length
      ? "No difference of that kind at this step."
      : "The two runs agree at every step.";
    if (difference) {
      const title = difference === differences[0] ? "First difference" : "They differ";
      words = [
        h("b", title),
        " at ",
        h("code", leader.row.name),
        `: ${difference.subject} `,
        side(0),
        ", ",
        side(1),
        ".",
      ];
    }
    fill(verdict, emblem(difference ? "differs" : "cleared"), h("div.notice-text", words));
    verdict.classList.toggle("tgs-differs", Boolean(difference));
    controls?.update();
  }

  let isFollowing = false;
  for (const state of states) {
    state.listen(() => {
      if (isFollowing) return;
      leader = state;
      isFollowing = true;
      const { other } = state;
      const partner = nearestPartner(partners, state.run, state.row) ?? other.run.forward.rows[0];
      if (other.row !== partner) other.select(partner);
      isFollowing = false;
      describe();
    });
  }
  if (differences.length) goToDifference();
  else if (leader) leader.notify();
  else describe();

  const bodies = states.map(createBody);
  const column = (body, i) =>
    h(
      "div.side",
      { role: "group", "aria-label": labels[i] },
      h("div.side-head", h("b", labels[i]), outcomeOf(chains[i])),
      body.notices,
      body.elements,
    );
  host.append(frame("Two runs compared", controls, verdict, h("div.sides", bodies.map(column))));
  return () => {
    controls?.stop();
    for (const body of bodies) body.dispose();
  };
}
