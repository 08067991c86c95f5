// Label text may come from a model, so it only ever goes into text nodes and field values.
const $ = (selector) => document.querySelector(selector);
const STEPS = ["scene", "critical_objects", "game", "payoff", "action", "responses"];
const LEAST_SIZE = 0.005;

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const { done, categories, actions } = await call("frames");
let index = 0;
let labels = [];
let queue = Promise.resolve();

// One step at a time, so that a verdict never lands on another frame than the one shown.
function step(action) {
  queue = queue.then(() => ($("#message").textContent = "")).then(action)
    .catch((error) => ($("#message").textContent = error.message));
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (text, onclick) => make("button", { onclick }, text);
const edited = (label) => JSON.stringify(label.content) !== label.saved;
const grounding = () => labels.find((label) => label.content.kind === "grounding");

function field(holder, key, name, options) {
  const choices = (options ?? []).map((option) => new Option(option));
  const element = make(options ? "select" : "textarea", { name, ariaLabel: name }, ...choices);
  element.value = holder[key];
  element.oninput = () => { holder[key] = element.value; refresh(); };
  return element;
}

function regionRow(region, regions) {
  const corners = ["x1", "y1", "x2", "y2"].map((name, corner) => make("input", {
    name, ariaLabel: name, type: "number", min: 0, max: 1, step: "any", value: region.box[corner],
    oninput: (event) => { region.box[corner] = event.target.valueAsNumber; refresh(); },
  }));
  const remove = button("Remove", () => { regions.splice(regions.indexOf(region), 1); draw(); });
  return make("div", { className: "row region" },
    field(region, "category", "category", categories), ...corners, remove);
}

function editor(content) {
  const named = (name, ...rest) => make("label", {}, make("small", {}, name.replace("_", " ")), ...rest);
  if (content.kind === "game-cot") {
    return STEPS.map((name) => named(name, " ", field(content, name, name, name === "action" ? actions : null)));
  }
  if (content.kind === "trajectory-vqa") {
    return content.turns.flatMap((turn) =>
      ["question", "answer"].map((name, part) => named(name, field(turn, part, name))));
  }
  const add = () => { content.regions.push({ category: categories[0], box: [0.4, 0.4, 0.6, 0.6] }); draw(); };
  return [
    ...content.regions.map((region) => regionRow(region, content.regions)),
    make("div", { className: "row" }, button("Add a box", add),
      make("small", {}, "or drag on the image; drag a box by its name or its corner")),
  ];
}

function draw() {
  $("#labels").replaceChildren(...labels.map((label) => {
    const verdict = (text, keep) => button(text, () => step(() => judge(label, keep)));
    label.keep = verdict("Accept", true);
    label.section = make("section", { id: label.content.kind },
      make("h2", {}, `${label.content.kind} `, make("small", {}, label.maker)),
      ...editor(label.content),
      make("div", { className: "row" }, label.keep, verdict("Reject", false), make("output")));
    return label.section;
  }));
  refresh();
}

// All that follows from an edit, without rebuilding the field that has the focus.
function refresh() {
  for (const label of labels) {
    const state = edited(label) ? "edited" : label.verdict ?? "unreviewed";
    label.section.dataset.verdict = label.section.querySelector("output").value = state;
    label.keep.textContent = edited(label) ? "Save correction" : "Accept";
  }
  const rows = document.querySelectorAll(".region");
  $("#boxes").replaceChildren(...(grounding()?.content.regions ?? []).map((region, number) => {
    const [x1, y1, x2, y2] = region.box.map((value) => 100 * value);
    const box = make("div", { className: y1 < 5 ? "box high" : "box", region },
      make("span", {}, region.category), make("i"));
    box.dataset.category = rows[number].dataset.category = region.category;
    Object.assign(box.style, { left: `${x1}%`, top: `${y1}%`, width: `${x2 - x1}%`, height: `${y2 - y1}%` });
    return box;
  }));
  $("#progress").textContent = `${done.filter(Boolean).length} of ${done.length} frames reviewed`;
}

async function judge(label, keep) {
  const sent = JSON.stringify(label.content);
  const approval = edited(label) ? { verdict: "corrected", content: label.content } : { verdict: "accepted" };
  const path = `frames/${index}/${label.content.kind}`;
  label.verdict = (await call(path, keep ? approval : { verdict: "rejected" })).verdict;
  done[index] = labels.every((other) => other.verdict);
  if (keep) label.saved = sent;
  else Object.assign(label, await load(index).then((frame) => frame.labels[labels.indexOf(label)]));
  draw();
}

async function load(number) {
  const frame = await call(`frames/${number}`);
  for (const label of frame.labels) label.saved = JSON.stringify(label.content);
  return frame;
}

async function show(wanted) {
  if (wanted in done && (!labels.some(edited) || confirm("Discard the unsaved correction?"))) {
    const frame = await load(wanted);
    [index, labels] = [wanted, frame.labels];
    $("#title").textContent = frame.title;
    $("img").src = `images/${index}`;
    draw();
    history.replaceState(null, "", `#${index + 1}`);
  }
  $("#number").value = index + 1;
}

function unreviewed() {
  const later = done.indexOf(false, index + 1);
  if (!done.includes(false)) throw new Error("Every frame has been reviewed.");
  return show(later < 0 ? done.indexOf(false) : later);
}

async function acceptRest() {
  for (const label of labels) if (!label.verdict || edited(label)) await judge(label, true);
  await unreviewed();
}

$("#boxes").onpointerdown = (down) => {
  const regions = grounding()?.content.regions;
  if (!regions || down.button) return;
  const area = $("#boxes"), bounds = area.getBoundingClientRect();
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const place = (event) => [
    clamp((event.clientX - bounds.x) / bounds.width, 0, 1),
    clamp((event.clientY - bounds.y) / bounds.height, 0, 1),
  ];
  const start = place(down), held = down.target.closest(".box")?.region;
  const region = held ?? { category: categories[0] }, [x1, y1, x2, y2] = held?.box ?? start;
  area.setPointerCapture(down.pointerId);
  area.onpointermove = (move) => {
    const [x, y] = place(move);
    let box = [Math.min(x1, x), Math.min(y1, y), Math.max(x1, x), Math.max(y1, y)];
    if (down.target.matches("span")) {
      const dx = clamp(x - start[0], -x1, 1 - x2), dy = clamp(y - start[1], -y1, 1 - y2);
      box = [x1 + dx, y1 + dy, x2 + dx, y2 + dy];
    }
    if (Math.min(box[2] - box[0], box[3] - box[1]) < LEAST_SIZE) return;
    region.box = box.map((value) => Number(value.toFixed(3)));
    if (!regions.includes(region)) regions.push(region);
    draw();
  };
  area.onlostpointercapture = () => (area.onpointermove = null);
};

const moves = {
  previous: ["ArrowLeft", () => show(index - 1)],
  next: ["ArrowRight", () => show(index + 1)],
  open: ["n", unreviewed],
  all: ["a", acceptRest],
};
for (const [id, [key, action]] of Object.entries(moves)) {
  $(`#${id}`).onclick = () => step(action);
  addEventListener("keydown", (event) => {
    const typing = event.target.matches("input, textarea, select");
    const held = event.ctrlKey || event.metaKey || event.altKey || event.repeat;
    if (event.key === key && !typing && !held) step(action);
  });
}
$("#number").onchange = (event) => step(() => show(event.target.valueAsNumber - 1));
addEventListener("beforeunload", (event) => { if (labels.some(edited)) event.preventDefault(); });
const asked = Number(location.hash.slice(1)) - 1;
step(() => show(asked in done ? asked : Math.max(done.indexOf(false), 0)));
