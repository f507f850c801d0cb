// The panel's notes on the failure and on where it began.

import { button, emblem, h } from "./dom.js";
import { formatSite, plural } from "./format.js";
import { callPath } from "./passes.js";

function callout(kind, title, ...body) {
  return h(`div.callout.${kind}`, emblem(kind), h("div", h("div.callout-title", title), body));
}

/** "The run fails 4 steps on, in conv2d (decoder.5)", or only a link if that has been `said` already. */
function consequence(state, row, said = "") {
  const { failed, chain } = state.run;
  if (!failed || failed === row) return undefined;
  const distance = failed.pass === row.pass ? failed.number - row.number : 0;
  const stepsOn = distance > 0 && `${plural(distance, "step")} on`;
  const link = (text) => button("link", () => state.select(failed), text);
  if (said.includes("fails") && said.includes(failed.name))
    return link(stepsOn ? `Go there, ${stepsOn}.` : "Go there.");
  const path = callPath(chain, failed.call);
  return [
    `The run fails ${stepsOn ? `${stepsOn}, ` : ""}in `,
    link(path ? `${failed.name} (${path})` : failed.name),
    ".",
  ];
}

export function findingCallout(state, finding) {
  const site = state.run.chain.sites[finding.site];
  const isElsewhere = site && site !== finding.row?.site;
  return callout(
    "origin",
    [finding.row ? "The fault begins here" : "Finding", h("code", finding.kind)],
    h("p", finding.message, " ", finding.row && consequence(state, finding.row, finding.message)),
    isElsewhere && h("p", `See ${formatSite(site)}: `, h("code", site.source.trim())),

    finding.advice && h("p", h("b", "Try: "), finding.advice),
  );
}

/** An error's message, without the later lines that only quote the source shown just above it. */
function messageLines(message, row) {
  const [first, ...rest] = message.split("\n").map((line) => line.trim());
  const source = row.site?.source.trim();
  return [first, ...rest.filter((line) => !(source && line.endsWith(`: ${source}`)))];
}

export function calloutsFor(state, row) {
  const { error } = state.run.chain;
  const findings = state.findings.filter((finding) => finding.row === row);
  const isBareOrigin = findings.length === 0 && state.origins.includes(row);
  return [
    row === state.run.failed &&
      callout(
        "failed",
        ["The run fails here", h("code", error.type)],
        messageLines(error.message, row).map((line) => h("p", line)),
        !state.hidden && error.note && h("p", error.note),
      ),
    findings.map((finding) => findingCallout(state, finding)),
    isBareOrigin && callout("origin", "The fault begins here", h("p", consequence(state, row))),
  ];
}
