// Deciding. The page changes only by what the server sends back, which is on the disk by then.
const LOOK_MS = 350; // a photo that came up by itself takes no decision sooner
let since = settings.since;
let undoable = null;
let lastLabel = "";
let drawn = null; // the object that was just drawn, until another is chosen
let queue = Promise.resolve();
let [failures, moves] = [0, 0];

// Actions take turns, so that each starts from what the one before it saved.
function inTurn(action) {
  const before = failures; // after one, no "Saved" of a waiting action may hide it
  return (queue = queue.then(() => before === failures && action()).catch(reportError));
}

function say(text, failed = false) {
  for (const note of $$(".saved")) {
    note.textContent = note.title = text;
    note.classList.toggle("failed", failed);
  }
}

async function post(route, body) {
  const request = { method: "POST", body: JSON.stringify({ since, ...body }) };
  const reply = await fetch(route, request).then((response) => response.json()).catch(() => null);
  if (!reply) return { error: "The review has stopped. Run camrank review again, and open the address that it prints." };
  if (reply.since >= since) {
    ({ since, undo: undoable } = reply);
    for (const button of $$(".undo")) Object.assign(button, { disabled: !undoable, title: undoable?.what ?? "" });
  }
  if (reply.changes?.length) {
    for (const [number, row, details] of reply.changes) {
      Object.assign(photos[number], { checked: false, objects: undefined }, row, { details });
    }
    listLabels();
    if (viewer.open) describe();
    else list(first);
  }
  return reply;
}

// Returns whether the action was saved.
async function save(route, body, what, waiting = "Saving…") {
  say(waiting);
  const { error } = await post(route, { what, ...body });
  say(error ? `Not saved. ${error}` : `Saved: ${what}.`, Boolean(error));
  if (error) failures++;
  return !error;
}

// What the server is told of a photo. `change` gives an object's new verdict or label, if any.
// Only `settle` can say that a photo is empty: without an animal, it otherwise stays unchecked.
function asked(photo, change, { settle, box } = {}) {
  const objects = objectsOf(photo)
    .filter((found) => isShown(found) || change(found, true))
    .map((found) => ({ id: found.id, verdict: found.verdict ?? "", label: found.label ?? "", ...change(found) }));
  const holds = Boolean(box) || objects.some((found) => found.verdict !== "rejected");
  const checked = objects.every((found) => found.verdict) && (holds || Boolean(settle));
  return { photo: photo.number, checked, objects, box, empty: settle === "empty" };
}

const one = (id, change) => (found) => found.id === id && change(found);
const every = (change) => (found, isWeak) => !isWeak && change(found);
const accepted = (found) => ({ verdict: counts(found) ? (found.verdict ?? "accepted") : "rejected" });
const rejected = () => ({ verdict: "rejected" });
const isOn = (photo) => viewer.open && view.photo === photo;

async function decide(photo, what, change, options = {}) {
  const body = asked(photo, change, options);
  const waiting = options.box && "Outlining… The first box takes longest, while the model loads.";
  return (await save("decide", body, `${what} ${shortTitle(photo)}`, waiting)) && isOn(photo);
}

// After object `id` was judged, choose the next that is not.
function chooseNext(id) {
  if (view.chosen === id) choose(shownObjects(view.photo).find((found) => !found.verdict)?.id ?? id);
}

function moveOn(from) {
  if (!isOn(from) || document.activeElement === $("#label")) return;
  const isWanted = CHECKS[$("#checks").value][1];
  const rest = listed.slice(Math.max(listed.indexOf(view.anchor), 0));
  const photo = rest.find((each) => each !== from && !unread(each) && isWanted(each));
  moves++;
  if (!photo) {
    viewer.close();
    return say(`${$(".saved").textContent} That was the last photo in this list.`);
  }
  openPhoto(photo);
  const { canvas } = view;
  canvas.classList.add("unseen");
  const loaded = make("img", { src: fileOf(photo, "preview") }).decode().catch(() => {});
  loaded.then(() => setTimeout(() => canvas.classList.remove("unseen"), LOOK_MS));
}

// The unchecked frames of a photo's sequence that `test` allows, as one action.
async function decideSequence(photo, what, test, change, settle) {
  const frames = sequenceOf(photo).filter(test);
  if (!frames.length) return say("Nothing in this sequence is left for that.");
  const body = { photos: frames.map((frame) => asked(frame, every(change), { settle })) };
  if (!(await save("decide", body, `${what} ${plural(frames.length, "frame")} around ${shortTitle(photo)}`))) return;
  const left = howMany(sequenceOf(photo), (frame) => !frame.checked);
  if (left) say(`${$(".saved").textContent} Still to check: ${plural(left, "frame")}.`);
  if (photo.checked) moveOn(photo);
}

async function label({ photo, id }, text, everywhere) {
  const chosen = objectsOf(photo)[id];
  lastLabel = text || lastLabel;
  if (!chosen || !counts(chosen)) {
    return text && say(`Nothing is outlined to label. Drag a box round the animal, and R labels it “${text}”.`);
  }
  const labelled = (found) => ({ ...accepted(found), label: text });
  if (!everywhere) {
    if (await decide(photo, "labelled an object in", one(id, labelled))) chooseNext(id);
    return true;
  }
  // Neither a stump nor another species is the animal that was named.
  const isSame = (found) =>
    counts(found) && [undefined, chosen.label].includes(found.label) && [undefined, chosen.group].includes(found.group);
  await decideSequence(photo, "labelled", (frame) => frame.objects?.some(isSame), (found) => isSame(found) && labelled(found));
}

// Each takes the photo and the object that it is about.
const actions = {
  async accept({ photo }) {
    if (!counted(photo).length && !photo.checked && objectsOf(photo).some((found) => !isShown(found))) {
      return say("A dotted outline does not count yet. K keeps it, and E marks the photo empty.");
    }
    if (await decide(photo, "accepted", every(accepted), { settle: "accept" })) moveOn(photo);
  },
  async empty({ photo }) {
    if (await decide(photo, "nothing is in", every(rejected), { settle: "empty" })) moveOn(photo);
  },
  async reject({ photo, id }) {
    const objects = objectsOf(photo);
    if (drawn === id) {
      // The box was drawn in place of a poor outline, or beside a false one.
      const others = objects.filter((found) => counts(found) && found.verdict !== "added");
      id = (others.find((found) => touches(found.box, objects[id].box)) ?? others.find((found) => !found.verdict))?.id;
      if (id === undefined) return say("No other outline is left to reject. U takes your box back.");
    }
    if (!objects[id] || !counts(objects[id])) return;
    if (!(await decide(photo, "rejected an object in", one(id, rejected)))) return;
    chooseNext(id);
    if (!counted(photo).length) say(`${$(".saved").textContent} Drag a box round a missed animal, or press E.`);
  },
  async keep({ photo, id }) {
    const objects = objectsOf(photo);
    if (!objects[id] || counts(objects[id])) id = objects.find((found) => !isShown(found))?.id;
    if (id === undefined) return;
    if (await decide(photo, "kept an object in", one(id, () => ({ verdict: "accepted" })))) choose(id);
  },
  async uncheck({ photo }) {
    const isOwnWork = (found) => found.verdict === "added" || found.dismissal || (found.label && counts(found));
    const body = { ...asked(photo, every((found) => !isOwnWork(found) && { verdict: "" })), checked: false };
    await save("decide", body, `unchecked ${shortTitle(photo)}`);
  },
  async dismiss({ photo, id }) {
    const { group, verdict, dismissal } = photo.objects?.[id] ?? {};
    if (dismissal) await save("restore", { dismissal }, "brought a recurring object back");
    else if (group && !verdict && (await save("dismiss", { group }, "dismissed a recurring object"))) chooseNext(id);
  },
  async repeat(target, everywhere) {
    if (!lastLabel) return say("R repeats your last label. Press L to type one.");
    if ((await label(target, lastLabel, everywhere)) === true && target.photo.checked) moveOn(target.photo);
  },
  repeatSequence: (target) => actions.repeat(target, true),
  // A frame without an outline is where the animal was missed, so it is left to be looked at.
  acceptSequence: ({ photo }) =>
    decideSequence(photo, "accepted", (frame) => !frame.checked && counted(frame).length, accepted),
  emptySequence({ photo }) {
    const isOpen = (frame) => !frame.checked && !counted(frame).some((found) => found.verdict);
    return decideSequence(photo, "nothing is in", isOpen, rejected, "empty");
  },
  async undo() {
    const last = undoable;
    if (!last || !(await save("undo", { action: last.action }, `undid “${last.what}”`))) return;
    const isHere = view.photo && last.what.endsWith(shortTitle(view.photo));
    if (viewer.open && last.photo !== null && !isHere) openPhoto(photos[last.photo]);
  },
};

const touches = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

// Fixes now which photo an action is about, and returns a function that queues it.
// Without an id, its object is the one that is chosen when its turn comes.
function prepare(name, id) {
  const { photo, chosen, canvas } = view;
  const [before, isUnseen] = [moves, canvas.classList.contains("unseen")];
  if (id !== undefined) drawn = null;
  const act = () => actions[name]({ photo, id: id ?? (view.photo === photo ? view.chosen : chosen) });
  // A key that was pressed twice is about neither this photo nor the next.
  return () => inTurn(() => (name === "undo" || (!isUnseen && before === moves)) && act());
}

async function addBox(photo, box) {
  if (!(await decide(photo, "added an object to", () => false, { box }))) return;
  const found = objectsOf(photo).at(-1);
  choose((drawn = found.id));
  if (found.guessed) say("Saved, but no animal was seen in that box, so its outline is only an ellipse. U takes it back.", true);
}

function listLabels() {
  const labels = [...new Set(photos.flatMap(labelsOf))].sort(collator.compare);
  for (const list of $$("#labels, #old-label")) {
    const { value } = list;
    list.replaceChildren(...labels.map((text) => new Option(text, text, false, text === value)));
  }
  $("#rename").hidden = !labels.length;
}
