// A pullback's formula, such as "da = dy * b, db = dy * a", and the same with the run's numbers put in.

import { formatNumber } from "./format.js";

const MOST_NUMBERS = 4;
const NEXT_EQUATION = /[,;\n]\s*(?:and\s+)?(?=d\w+\s*=[^=])/;
const EQUATION = /^d(\w+)\s*=\s*(.+)$/s;
const VARIABLE = /(?<![\w.])[A-Za-z_]\w*(?![\w(]|=[^=])/g;
const PROSE = /\b[a-z]+ +[a-z]+\b/i; // two words in a row, as in "dy, summed over the copies"

function nested(numbers, shape) {
  if (shape.length === 0) return formatNumber(numbers[0]);
  const size = numbers.length / shape[0];
  const part = (_, i) => nested(numbers.slice(i * size, (i + 1) * size), shape.slice(1));
  return `[${Array.from({ length: shape[0] }, part).join(", ")}]`;
}

/** An array as a literal, or undefined if it is too large to write into a formula. */
function literal(value) {
  return value?.values?.length <= MOST_NUMBERS ? nested(value.values, value.shape) : undefined;
}

function substitute(expression, known) {
  if (PROSE.test(expression.replace(/\b(where|else|if|and|or)\b/g, "|"))) return undefined;
  let isComplete = true;
  const worked = expression.replace(VARIABLE, (name, at) => {
    if (!known.has(name) || expression.startsWith(".shape", at + name.length)) return name;
    const text = known.get(name);
    isComplete &&= text !== undefined;
    return text?.startsWith("-") && expression !== name ? `(${text})` : text;
  });
  return isComplete && worked !== expression ? worked : undefined;
}

/** Each equation of a formula as `{text, worked, result}`. The last two are there when the numbers are few. */
export function workFormula(chain, formula, step, back) {
  const known = new Map(
    step.inputs.map((input) => [input.name, input.text ?? literal(chain.values[input.value])]),
  );
  if (!known.has("y")) known.set("y", literal(chain.values[step.output]));
  known.set("dy", literal(chain.values[back.received]));
  const firstParagraph = formula.trim().split(/\n\s*\n/)[0];
  return firstParagraph.split(NEXT_EQUATION).map((text) => {
    const [, name, expression] = text.match(EQUATION) ?? [];
    const returned = back.returned?.[step.inputs.findIndex((input) => input.name === name)];
    if (typeof returned !== "number") return { text, unused: returned === "not needed" };
    const worked = substitute(expression, known);
    const result = worked && literal(chain.values[returned]);
    return { text, worked: worked === result ? undefined : worked, result };
  });
}
