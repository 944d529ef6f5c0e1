// The review's keys, buttons, label box and drawing.
const LEAST_DRAG = 6; // screen pixels
const TYPING_MS = 250; // a letter that follows another within this time is part of a word
const SHORTCUTS = {
  ...{ a: "accept", e: "empty", x: "reject", k: "keep", n: "uncheck", d: "dismiss", r: "repeat", u: "undo" },
  ...{ A: "acceptSequence", E: "emptySequence", R: "repeatSequence" },
};
const labelBox = $("#label");
let labelling = null; // what the text in the label box is for
let held = null; // a shortcut that waits to see whether it starts a word

function release() {
  clearTimeout(held?.timer);
  const runs = held?.runs ?? [];
  held = null;
  for (const run of runs) run();
}

// Typing never decides anything: it goes into the label box, wherever the focus was.
editor.key = (event) => {
  const letter = event.key.toLowerCase();
  if (event.key === "Shift") return false;
  if (!/^\p{L}$/u.test(event.key) && !(held && event.key === " ")) return release();
  if (event.repeat) return true;
  if (held?.text === "x" && "alx".includes(letter)) release(); // no species starts so
  const name = SHORTCUTS[event.shiftKey ? letter.toUpperCase() : letter];
  const run = name ? prepare(name) : letter === "o" && keys.o;
  const text = (held?.text ?? "") + event.key;
  clearTimeout(held?.timer);
  if (run && (!held || held.text[0].toLowerCase() === letter)) {
    const runs = !held ? [run] : name === "undo" ? [...held.runs, run] : held.runs;
    held = { text, runs, timer: setTimeout(release, TYPING_MS) };
  } else {
    held = null;
    labelBox.focus();
    if (text.toLowerCase() === "l") labelBox.select();
    else labelBox.value = text;
  }
  return true;
};
for (let number = 1; number <= 9; number++) {
  keys[number] = () => inTurn(() => ((drawn = null), choose(shownObjects(view.photo)[number - 1]?.id ?? view.chosen)));
}

editor.chose = () => {
  if (view.chosen !== drawn) drawn = null;
  if (!labelling) labelBox.value = view.photo.objects?.[view.chosen]?.label ?? "";
};
labelBox.onfocus = () => {
  if (labelling) return; // the window has come back
  const target = (labelling = { photo: view.photo, id: view.chosen, before: labelBox.value });
  // A box that is still being outlined is the object that is meant.
  inTurn(() => view.photo === target.photo && (target.id = view.chosen));
};
function endLabel(isSaved, everywhere) {
  const [target, text] = [labelling, labelBox.value.trim()];
  labelling = null;
  if (target && isSaved) inTurn(() => label(target, text, everywhere));
  editor.chose();
}
labelBox.onblur = () => document.hasFocus() && endLabel(labelBox.value !== labelling?.before);
labelBox.onkeydown = (event) => {
  if (event.isComposing || (event.key !== "Enter" && event.key !== "Escape")) return;
  event.preventDefault();
  endLabel(event.key === "Enter" && Boolean(labelBox.value || labelling.before), event.shiftKey);
  stage.focus();
};

const click = (name, id) => () => (stage.focus(), prepare(name, id)());
editor.controls = (found) => {
  const button = (onclick, text, key) => make("button", { onclick }, `${text} `, make("kbd", {}, key));
  const buttons = counts(found)
    ? [button(() => (choose(found.id), labelBox.focus(), labelBox.select()), "Label", "L"), button(click("reject", found.id), "Reject", "X")]
    : [button(click("keep", found.id), "Keep it", "K")];
  if (found.dismissal) buttons.push(button(click("dismiss", found.id), "Bring it back in every photo", "D"));
  else if ("group" in found && !found.verdict) buttons.push(button(click("dismiss", found.id), "Dismiss it in every photo", "D"));
  return [make("div", { className: "controls" }, ...buttons)];
};

editor.drag = (start) => {
  const drawing = start.pointerType === "mouse" ? !start.shiftKey : stage.classList.contains("drawing");
  if (!drawing) return null;
  const { canvas, photo } = view;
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
        const box = boxTo(event);
        setDrawing(false);
        setLayer("instances", true);
        await inTurn(() => addBox(photo, box));
      }
      frame.remove();
    },
  };
};

function setDrawing(on) {
  stage.classList.toggle("drawing", on);
  $("#draw").setAttribute("aria-pressed", on);
}

stage.classList.add("editing");
viewer.addEventListener("pointerdown", release, true);
$("#objects").addEventListener("pointerdown", () => (drawn = null));
for (const button of $$("[data-action]")) button.onclick = click(button.dataset.action);
for (const button of $$(".undo")) button.onclick = () => (viewer.open && stage.focus(), inTurn(actions.undo));
$("#draw").onclick = () => setDrawing(!stage.classList.contains("drawing"));
$("#start").onclick = () => {
  const photo = listed.find((each) => !unread(each));
  if (photo) openPhoto(photo);
};
$("#rename").onsubmit = (event) => {
  event.preventDefault();
  const [old, text] = [$("#old-label").value, $("#new-label").value];
  inTurn(async () => {
    if (!(await save("rename", { old, new: text }, `renamed “${old}” to “${text}”`))) return;
    $("#new-label").value = "";
    if (fold(lastLabel) === fold(old)) lastLabel = text;
  });
};
$("#checks").value = "no";
listLabels();
window.onfocus = () => inTurn(() => post("changes", {}));
window.onfocus();
