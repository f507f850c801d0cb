// The blame challenge: the origin of the fault stays hidden until the student names it, or gives up.

import { button, emblem, fill, h } from "./dom.js";
import { plural } from "./format.js";
import { mainRow } from "./passes.js";

function whyInnocent(run, row) {
  const isThisRow = (place) => run.rowAt(place) === mainRow(run, row);
  const entry = run.chain.blame?.innocent.find(({ places }) => places.some(isThisRow));
  if (entry) return entry.why;
  if (row.status === "not reached") return "It never ran: the sweep had already stopped.";
  if (row === run.failed)
    return "The run stops here, but the trouble began earlier. Where did its inputs come from?";
  return "Nothing goes wrong here for the first time. Look for the step that takes in something sound and hands on something that is not.";
}

function nameOf(row) {
  return [row.back ? "The pullback of " : "", h("code", row.name), row.site ? ` on line ${row.site.line}` : ""];
}

export function createChallenge(state) {
  const { run } = state;
  const message = h("div.notice-text", { "aria-live": "polite" });
  const badge = h("span");
  const buttons = h(
    "div.choices",
    button("primary", blame, "Blame this step"),
    button("plain", giveUp, "Give up"),
  );
  const element = h("div.notice.challenge", { tabindex: -1 }, badge, message, buttons);

  function say(kind, title, ...words) {
    element.dataset.verdict = kind;
    fill(badge, emblem(kind === "right" ? "cleared" : kind === "shown" ? "origin" : "question"));
    fill(message, h("b", title), " ", words);
  }

  function finish(row) {
    element.focus({ preventScroll: true }); // the focused button is about to go
    buttons.remove();
    state.select(row);
    state.reveal();
  }

  function blame() {
    const { row } = state;
    if (run.guilty.includes(mainRow(run, row))) {
      const tries = state.cleared.size ? `, after ${plural(state.cleared.size, "other suspect")}` : "";
      say("right", "Right.", nameOf(row), ` is at fault. You found it${tries || " at the first try"}.`);
      finish(row);
    } else {
      state.cleared.add(row);
      say(
        "wrong",
        "Not this one",
        `(${row.name}${row.site ? `, line ${row.site.line}` : ""}). `,
        whyInnocent(run, row),
      );
      state.notify();
    }
  }

  function giveUp() {
    say("shown", "Here it is.", nameOf(run.guilty[0]), " is at fault.");
    finish(run.guilty[0]);
  }

  say(
    "open",
    "Which step is at fault?",
    `Visit the steps${run.sweeps.length ? " of both passes" : ""}, `,
    "and compare what each was given with what it handed on.",
  );
  return element;
}
