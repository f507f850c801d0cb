// The entry point. anywidget calls `render`; a saved page calls `mount`.

import { mountComparison } from "./comparison.js";
import { mountStepper } from "./stepper.js";

/** `data` is `{chain, blame}` for one run, or `{chains, labels}` for two. */
function mount(host, data) {
  return data.chains
    ? mountComparison(host, data.chains, data.labels)
    : mountStepper(host, data.chain, data.blame);
}

export default {
  mount,
  render: ({ model, el }) => mount(el, JSON.parse(new TextDecoder().decode(model.get("_data")))),
};
