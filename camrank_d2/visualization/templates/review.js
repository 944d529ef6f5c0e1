// Editing. The page changes only by what the server sends back, which is on the disk by then.
const LEAST_DRAG = 6; // screen pixels
const undoable = [];
let since = settings.since;
let queue = Promise.resolve();

// Actions take turns, so that each starts from what the one before it saved.
const inTurn = (action) => (queue = queue.then(action).catch(reportError));

function say(text, failed = false) {
  for (const note of $$(".saved")) {
    note.textContent = text;
    note.classList.toggle("failed", failed);
  }
}

async function post(route, body) {
  const request = { method: "POST", body: JSON.stringify({ since, ...body }) };
  const reply = await fetch(route, request).then((response) => response.json()).catch(() => null);
  if (!reply) return { error: "The review has stopped. Run camrank review again, and open the address that it prints." };
  if (reply.since > since) {
    since = reply.since;
    for (const [number, row, details] of reply.changes) {
      Object.assign(photos[number], { checked: false }, row, { details });
    }
    listLabels();
    if (!viewer.open) list(first);
    else if (reply.changes.some(([number]) => number === view.photo.number)) describe();
  }
  return reply;
}

// Returns the reply if the action was saved.
async function save(route, body, photo, done, waiting = "Saving…") {
  say(waiting);
  const reply = await post(route, body);
  say(reply.error ? `Not saved. ${reply.error}` : `Saved: ${done}.`, Boolean(reply.error));
  if (!reply.error && route !== "undo") undoable.push({ action: reply.action, photo, done });
  for (const button of $$(".undo")) button.disabled = !undoable.length;
  return reply.error ? null : reply;
}

// `verdictOf` gives a shown object's changes. With none left to judge, the photo is checked.
function decide(what, verdictOf, options = {}) {
  const { photo } = view;
  // A key that was pressed twice is not about the next photo, which nobody has seen yet.
  return inTurn(() => (options.moveOn && view.photo !== photo) || send(photo, what, verdictOf, options));
}

async function send(photo, what, verdictOf, { box, empty, moveOn, weak }) {
  const meant = objectsOf(photo).filter((found) => isShown(found) || found.id === weak);
  const objects = meant.map((found) => {
    return { id: found.id, verdict: found.verdict ?? "", label: found.label ?? "", ...verdictOf(found) };
  });
  const checked = objects.every((found) => found.verdict);
  const waiting = box && "Outlining… The first box takes longest, while the model loads.";
  const body = { photo: photo.number, checked, objects, box, empty };
  if (!(await save("decide", body, photo, `${what} ${shortTitle(photo)}`, waiting))) return;
  if (view.photo !== photo || !viewer.open) return;
  stage.focus();
  const shown = shownObjects(photo);
  if (box || weak !== undefined) choose(shown.findLast((found) => found.id === weak || found.verdict === "added")?.id);
  else if (!checked) choose(shown.find((found) => !found.verdict)?.id);
  else if (moveOn && !step(1)) {
    viewer.close();
    say(`Saved: ${what} ${shortTitle(photo)}. That was the last photo in this list.`);
  }
}

// Without an id, it is the object that is chosen when the action's turn comes.
const only = (id, change) => (found) => (found.id === (id ?? view.chosen) ? change : {});
const accept = () => decide("accepted", (found) => ({ verdict: found.verdict ?? "accepted" }), { moveOn: true });
const markEmpty = () => decide("nothing is in", () => ({ verdict: "rejected" }), { moveOn: true, empty: true });
const reject = (id) => decide("rejected an object in", only(id, { verdict: "rejected" }), { moveOn: true });

async function undo() {
  if (!undoable.length) return;
  const last = undoable.pop();
  const before = since;
  if (await save("undo", { action: last.action }, last.photo, `undid “${last.done}”`)) {
    if (viewer.open) openPhoto(last.photo);
  } else if (since === before) {
    undoable.push(last); // the server was not reached, or could not write
    for (const button of $$(".undo")) button.disabled = false;
  }
}

function listLabels() {
  const labels = [...new Set(photos.flatMap(labelsOf))].sort(collator.compare);
  $("#labels").replaceChildren(...labels.map((label) => new Option(label)));
}

editor.controls = (found) => {
  const button = (onclick, ...label) => make("button", { onclick }, ...label);
  if (!counts(found)) {
    const keep = () => decide("kept an object in", only(found.id, { verdict: "accepted" }), { weak: found.id });
    return [make("div", { className: "controls" }, button(keep, "Keep it"))];
  }
  const input = make("input", { type: "text", value: found.label ?? "", maxLength: settings.longestLabel });
  Object.assign(input, { placeholder: "Label, such as the species", ariaLabel: "Label" });
  input.setAttribute("list", "labels");
  input.onkeydown = (event) => {
    if (event.isComposing || (event.key !== "Enter" && event.key !== "Escape")) return;
    event.preventDefault();
    if (event.key === "Escape") input.value = found.label ?? "";
    stage.focus();
  };
  input.onblur = () => {
    if (input.value === (found.label ?? "") || !document.hasFocus()) return;
    decide("labelled an object in", only(found.id, { verdict: found.verdict ?? "accepted", label: input.value }));
  };
  const dismiss = () => inTurn(() => save("dismiss", { group: found.group }, view.photo, "dismissed a recurring object"));
  const everywhere = button(dismiss, "Dismiss it in every photo ", make("kbd", {}, "D"));
  everywhere.className = "dismiss";
  return [
    make(
      "div",
      { className: "controls" },
      input,
      button(() => reject(found.id), "Reject ", make("kbd", {}, "X")),
      "group" in found && !found.verdict && everywhere,
    ),
  ];
};

editor.drag = (start) => {
  const drawing = start.pointerType === "mouse" ? !start.shiftKey : stage.classList.contains("drawing");
  if (!drawing || $("#objects").inert) return null;
  const { canvas } = view;
  const [startX, startY] = toPhoto(start.clientX, start.clientY);
  const frame = canvas.appendChild(shape("rect", { class: "box" }));
  const boxTo = (event) => {
    const [x, y] = toPhoto(event.clientX, event.clientY);
    return [Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)];
  };
  return {
    move(event) {
      const [x, y, right, bottom] = boxTo(event);
      for (const pair of Object.entries({ x, y, width: right - x, height: bottom - y })) frame.setAttribute(...pair);
    },
    async end(event) {
      const moved = Math.min(Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY));
      if (event.type === "pointerup" && moved >= LEAST_DRAG && view.canvas === canvas) {
        setDrawing(false);
        setLayer("instances", true);
        $("#objects").inert = true;
        await decide("added an object to", () => ({}), { box: boxTo(event) });
        $("#objects").inert = false;
      }
      frame.remove();
    },
  };
};

function setDrawing(on) {
  stage.classList.toggle("drawing", on);
  $("#draw").setAttribute("aria-pressed", on);
}

// A key that is held down must not decide photo after photo.
const once = (action) => (event) => event.repeat || action();
Object.assign(keys, {
  a: once(accept),
  e: once(markEmpty),
  x: once(() => view.chosen !== undefined && reject()),
  u: once(() => inTurn(undo)),
  d: once(() => $("#objects .chosen .dismiss")?.click()),
  l: () => $("#objects .chosen input")?.focus(),
});
for (let number = 1; number <= 9; number++) {
  keys[number] = () => choose(shownObjects(view.photo)[number - 1]?.id ?? view.chosen);
}
stage.classList.add("editing");
$("#accept").onclick = accept;
$("#empty").onclick = markEmpty;
$("#draw").onclick = () => setDrawing(!stage.classList.contains("drawing"));
for (const button of $$(".undo")) button.onclick = () => inTurn(undo);
$("#start").onclick = () => {
  const photo = listed.find((each) => !unread(each));
  if (photo) openPhoto(photo);
};
$("#checks").value = "no";
listLabels();
window.onfocus = () => post("changes", {});
post("changes", {});
