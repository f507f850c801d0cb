// The cards of a lesson. All the HTML in `content` was made, and escaped, by tinygrad_edu/widgets/kit.py.

const SUPPRESS = "data-lm-suppress-shortcuts";

// With focus on a button, JupyterLab would still take `d d` to mean "delete this cell". The attribute
// stops that, but only on the focused element itself. It is set as each key goes down, which covers stock
// ipywidgets too, and leaves Shift+Enter and Ctrl+S their usual meaning.
function guardShortcuts(event) {
  const target = event.target;
  if (!target.closest?.(".tgk, .tgk-control")) return;
  const forNotebook = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
  if (forNotebook) target.removeAttribute(SUPPRESS);
  else target.setAttribute(SUPPRESS, "true");
}

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function prose(html, tag = "div") {
  const element = make(tag, "tgk-prose");
  element.innerHTML = html;
  return element;
}

function button(className, onClick, ...children) {
  const element = make("button", className, ...children);
  element.type = "button";
  element.setAttribute(SUPPRESS, "true");
  element.addEventListener("click", onClick);
  return element;
}

// A region that a screen reader reads out when it is filled.
function live(className) {
  const element = make("div", className);
  element.setAttribute("aria-live", "polite");
  return element;
}

function heading(title, ...rest) {
  return make("div", "tgk-heading", make("span", "tgk-title", title), ...rest);
}

// Each card fills `root` once, and returns the function that shows what has been opened so far.
// Buttons are never rebuilt, so the keyboard's focus stays where it is.

function question(root, { prompt, choices }, change) {
  const status = make("span", "tgk-status");
  root.append(heading("Predict", status), prose(prompt));
  const rows = choices.map((choice, index) => {
    const mark = make("span", "tgk-mark");
    const pick = button(
      "tgk-pick",
      () => change((opened) => (opened.includes(index) ? opened : [...opened, index])),
      make("span", "tgk-letter", choice.letter),
      prose(choice.text, "span"),
      mark,
    );
    const why = live("tgk-why");
    const row = make("div", "tgk-choice", pick, why);
    root.append(row);
    return { row, pick, mark, why };
  });

  return (opened) => {
    const answered = opened.length > 0;
    status.textContent = answered ? "Open the others to see why not." : "Pick an answer. A guess is fine.";
    rows.forEach(({ row, pick, mark, why }, index) => {
      const { right } = choices[index];
      const yours = opened[0] === index;
      const open = opened.includes(index) || (answered && right);
      row.dataset.state = !open ? "closed" : right ? "right" : yours ? "wrong" : "other";
      pick.setAttribute("aria-expanded", open);
      if (!open) mark.textContent = "";
      else if (right) mark.textContent = yours ? "✓ You were right" : "✓ The answer";
      else mark.textContent = yours ? "✗ Your pick" : "✗";
      if (!open) why.replaceChildren();
      else if (!why.firstChild) why.append(prose(choices[index].why));
    });
  };
}

function hints(root, { hints }, change) {
  const list = live("tgk-hint-list");
  const next = button("tgk-button", () =>
    change((opened) => (opened.length < hints.length ? [...opened, opened.length] : [])),
  );
  root.append(heading("Hints", next), list);

  return (opened) => {
    const count = opened.length;
    next.textContent = count < hints.length ? `Show hint ${count + 1} of ${hints.length}` : "Hide the hints";
    while (list.children.length > count) list.lastChild.remove();
    for (let index = list.children.length; index < count; index++) {
      list.append(make("div", "tgk-hint", make("span", "tgk-letter", `${index + 1}`), prose(hints[index])));
    }
  };
}

function solution(root, { code, explanation }, change) {
  const body = live("tgk-answer");
  const toggle = button("tgk-button", () => change((opened) => (opened.length ? [] : [0])));
  root.append(heading("Solution", toggle), body);

  return (opened) => {
    const open = opened.length > 0;
    toggle.textContent = open ? "Hide the solution" : "Show the solution";
    toggle.setAttribute("aria-expanded", open);
    body.replaceChildren(...(open ? [prose(code), prose(explanation)] : []));
  };
}

function verdict(root, { solved, title, message }) {
  root.dataset.solved = solved;
  root.setAttribute("role", "status");
  root.append(heading(solved ? `✓ ${title}` : title), prose(message));
  return () => {};
}

function guard(root) {
  root.hidden = true;
  return () => {};
}

const CARDS = { question, hints, solution, verdict, guard };

function render({ model, el }) {
  const kind = model.get("kind");
  const root = make("div", `tgk tgk-${kind}`);
  const change = (update) => {
    model.set("opened", update(model.get("opened")));
    model.save_changes();
  };
  const show = CARDS[kind](root, model.get("content"), change);
  const refresh = () => show(model.get("opened"));
  const onKey = (event) => guardShortcuts(event); // this view's own, so that removing it spares the others

  refresh();
  el.append(root);
  model.on("change:opened", refresh);
  window.addEventListener("keydown", onKey, true);
  return () => {
    model.off("change:opened", refresh);
    window.removeEventListener("keydown", onKey, true);
  };
}

export default { render };
