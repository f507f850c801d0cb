// The panel's notes on the failure and on where it began.

import { button, emblem, h } from "./dom.js";
import { formatSite, plural } from "./format.js";
import { callPath } from "./passes.js";

function callout(kind, title, ...body) {
  return h(`div.callout.${kind}`, emblem(kind), h("div", h("div.callout-title", title), body));
}

/** "It fails 4 steps on, in conv2d (decoder.5)." */
function consequence(state, row) {
  const { failed, chain } = state.run;
  if (!failed || failed === row) return undefined;
  const distance = failed.pass === row.pass ? failed.number - row.number : 0;
  const path = callPath(chain, failed.call);
  const link = button("link", () => state.select(failed), path ? `${failed.name} (${path})` : failed.name);
  return h("p", `The run fails ${distance > 0 ? `${plural(distance, "step")} on, ` : ""}in `, link, ".");
}

export function findingCallout(state, finding) {
  const site = state.run.chain.sites[finding.site];
  const isElsewhere = site && site !== finding.row?.site;
  return callout(
    "origin",
    [finding.row ? "The fault begins here" : "Finding", h("code", finding.kind)],
    h("p", finding.message),
    isElsewhere && h("p", `See ${formatSite(site)}: `, h("code", site.source.trim())),
    finding.row && consequence(state, finding.row),
    finding.advice && h("p", h("b", "Try: "), finding.advice),
  );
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
        h("p", error.message),
        !state.hidden && error.note && h("p", error.note),
      ),
    findings.map((finding) => findingCallout(state, finding)),
    isBareOrigin && callout("origin", "The fault begins here", consequence(state, row)),
  ];
}
