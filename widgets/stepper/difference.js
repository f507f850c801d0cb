// Lines two runs up, row against row, and finds where they part.
//
// Two runs of one program seldom draw the same random numbers, so a difference of kind (another step,
// dtype, shape or device; a NaN; a failure) outranks an earlier one that is only in the numbers.

import { formatDevice, formatNumber, formatShape } from "./format.js";

const LOOK_AHEAD = 24;
const TOLERANCE = 1e-4;

/** The fewest rows to skip on each side so that the names agree again. */
function realign(a, b, i, j) {
  for (const agreeing of [3, 1]) {
    for (let skipped = 1; skipped <= LOOK_AHEAD; skipped++) {
      for (let left = 0; left <= skipped; left++) {
        const [x, y] = [i + left, j + skipped - left];
        const agree = (_, k) => a[x + k]?.name === b[y + k]?.name;
        if (a[x] && b[y] && Array.from({ length: agreeing }).every(agree)) return [left, skipped - left];
      }
    }
  }
  return [1, 1];
}

/** Pairs of rows in order. A row that the other run lacks is paired with undefined. */
function align(a, b) {
  const pairs = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    const [left, right] = !a[i] || !b[j] || a[i].name === b[j].name ? [1, 1] : realign(a, b, i, j);
    for (let k = 0; k < Math.max(left, right); k++) {
      pairs.push([k < left ? a[i + k] : undefined, k < right ? b[j + k] : undefined]);
    }
    [i, j] = [i + left, j + right];
  }
  return pairs;
}

/** All pairs in the order they ran: each sweep comes after its call on the forward timeline. */
function pairsInTime(runs) {
  return align(runs[0].forward.rows, runs[1].forward.rows).flatMap((pair) => {
    const sweepRows = pair.map((row, side) => (row?.kind === "sweep" ? runs[side].sweeps[row.id].rows : []));
    return [pair, ...align(...sweepRows)];
  });
}

/** What a row handed on, by name: a summary, or words. */
function resultsOf(chain, row) {
  if (!row.back)
    return new Map(row.value ? [[row.kind === "start" ? "the seed" : "its output", row.value]] : []);
  const result = (cotangent, i) => [
    `d${row.step.inputs[i]?.name ?? "?"}`,
    chain.values[cotangent] ?? String(cotangent ?? "None"),
  ];
  return new Map((row.back.returned ?? []).map(result));
}

const ASPECTS = [
  (value) => (value.dtype ? "an array" : value),
  (value) => value.dtype,
  (value) => value.shape && `of shape ${formatShape(value.shape)}`,
  (value) => value.device && `on ${formatDevice(value.device)}`,
  (value) => (value.nans ? "NaN" : value.infs ? "infinite" : "finite"),
  (value) => (value.zero ? "zero" : "not zero"),
];

const OUTCOMES = { ok: "runs", failed: "fails", "not reached": "is not reached" };

function sharedResults(runs, pair) {
  const [a, b] = pair.map((row, side) => resultsOf(runs[side].chain, row));
  return [...a.keys()].filter((name) => b.has(name)).map((name) => [name, a.get(name), b.get(name)]);
}

/** `{subject, sides}`, which reads "subject sides[0] in one run, sides[1] in the other"; or undefined. */
function differenceInKind(runs, pair) {
  const unlike = (subject, sides) => (sides[0] === sides[1] ? undefined : { subject, sides });
  const name = unlike(
    "the step is",
    pair.map((row) => row?.name ?? "absent"),
  );
  if (name) return name;
  const outcome = unlike(
    "it",
    pair.map((row, side) => OUTCOMES[row === runs[side].failed ? "failed" : row.status]),
  );
  if (outcome) return outcome;
  for (const [subject, ...values] of sharedResults(runs, pair)) {
    const found = ASPECTS.map((aspect) => unlike(`${subject} is`, values.map(aspect))).find(Boolean);
    if (found) return found;
  }
  return unlike(
    "scalar reads are",
    pair.map((row) => String(row.work?.scalar_reads ?? 0)),
  );
}

function differenceInNumbers(runs, pair) {
  for (const [name, a, b] of sharedResults(runs, pair)) {
    const scale = Math.max(a.norm, b.norm);
    const places = (a.values && b.values ? a.values : []).map((x, i) => [
      a.values.length > 1 ? `element ${i} of ${name} is` : `${name} is`,
      x,
      b.values[i],
    ]);
    places.push(
      [`the norm of ${name} is`, a.norm, b.norm],
      [`the least of ${name} is`, a.min, b.min],
      [`the greatest of ${name} is`, a.max, b.max],
    );
    const found = places.find(([, x, y]) => Math.abs(x - y) > TOLERANCE * scale);
    if (found) return { subject: found[0], sides: found.slice(1).map((x) => formatNumber(x, 5)) };
  }
  return undefined;
}

/** `partners` maps a row to its like in the other run. `differences` each have a `pair`, first first. */
export function compareRuns(runs) {
  const pairs = pairsInTime(runs);
  const partners = new Map(
    pairs.flatMap(([a, b]) => [
      [a, b],
      [b, a],
    ]),
  );
  const all = (differenceOf) =>
    pairs.flatMap((pair) => {
      const difference = differenceOf(runs, pair);
      return difference ? [{ ...difference, pair }] : [];
    });
  const inKind = all(differenceInKind);
  return { partners, differences: inKind.length ? inKind : all(differenceInNumbers) };
}
