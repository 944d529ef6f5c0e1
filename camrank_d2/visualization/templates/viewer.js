// One photo at the size of the window, with zoom, its objects and the layers.
const MOST_ZOOM = 32;
const MOST_FRAMES = 30; // of a sequence, at one time
const [viewer, stage] = [$("#viewer"), $("#stage")];
// `anchor` is the place in the list, which stays while another frame of its sequence is shown.
const view = { photo: null, anchor: null, chosen: null, zoom: 1, canvas: null, marks: null, sharp: null };
// controls.js adds to these.
const keys = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  "+": () => zoomTo(view.zoom * 1.5),
  "=": () => zoomTo(view.zoom * 1.5),
  "-": () => zoomTo(view.zoom / 1.5),
  0: () => zoomTo(1),
  o: () => setLayer(mainLayer, !layers.has(mainLayer)),
};
const editor = { controls: () => [], drag: () => null, key: () => false, chose() {} };

const sequences = new Map();
for (const photo of photos) {
  if (!sequences.has(photo.sequence)) sequences.set(photo.sequence, []);
  sequences.get(photo.sequence).push(photo);
}
// The frames that are shown with a photo, and that one action can decide.
function sequenceOf(photo) {
  const frames = sequences.get(photo.sequence);
  const start = frames.indexOf(photo) - (frames.indexOf(photo) % MOST_FRAMES);
  return frames.slice(start, start + MOST_FRAMES);
}

function openPhoto(photo, anchor = photo) {
  const { size } = details(photo);
  const marks = shape("g", {});
  const canvas = picture([0, 0, ...size], titleOf(photo), ...pixels(photo, "photo"), marks);
  Object.assign(view, { photo, anchor, chosen: null, canvas, marks, sharp: null });
  stage.replaceChildren(canvas);
  if (!viewer.open) viewer.showModal();
  stage.focus();
  history.replaceState(null, "", linkTo(photo));
  isPressed = false;
  describe();
  zoomTo(1);
  // The wait spares the server the photos that are only passed through.
  if (settings.editing) setTimeout(() => view.canvas === canvas && sharpen(photo, canvas), 150);
}

async function sharpen(photo, canvas) {
  const image = make("img", { src: fileOf(photo, "original") });
  const loaded = await image.decode().then(() => true, () => false);
  if (view.canvas !== canvas) return;
  if (!loaded) return $("#links").append(make("small", {}, "The original was not found, so this is the preview."));
  view.sharp = image.src;
  for (const under of $$("#viewer .picture > svg:first-child")) under.after(part(photo, image.src));
}

// A button that is replaced between its press and its release gets no click.
let [isPressed, isStale] = [false, false];
viewer.addEventListener("pointerdown", (event) => (isPressed = Boolean(event.target.closest("#objects, #frames"))), true);
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => setTimeout(() => ((isPressed = false), isStale && describe())), true);
}

function describe() {
  if ((isStale = isPressed)) return;
  const { photo } = view;
  const { size, outputs = [], camera } = details(photo);
  const objects = shownObjects(photo);
  if (!objects.some((found) => found.id === view.chosen)) {
    view.chosen = (objects.find((found) => !found.verdict) ?? objects.find(counts) ?? objects[0])?.id;
  }
  const place = listed.indexOf(view.anchor);
  $("#title").textContent = shortTitle(photo);
  $("#position").textContent = place < 0 ? "" : `${thousands(place + 1)} of ${thousands(listed.length)}`;
  $("#previous").disabled = !neighbour(-1);
  $("#following").disabled = !neighbour(1);
  $("#facts").replaceChildren(make("span", { className: "chip" }, statusOf(photo)), ...facts(photo));
  const weak = objectsOf(photo).filter((found) => !isShown(found));
  $("#objects").replaceChildren(...[...objects, ...weak].map(objectRow));
  const link = (href, label) => make("a", { href, target: "_blank" }, label);
  const links = [
    figure("size", size.join(" × ")),
    camera && figure("camera", camera),
    settings.editing && link(fileOf(photo, "original"), "original file"),
    ...outputs.map((kind) => link(fileOf(photo, kind), `${kind} map`)),
    link(linkTo(photo), "link to this photo"),
  ];
  $("#links").replaceChildren(...links.filter(Boolean));
  const frames = sequenceOf(photo);
  const total = sequences.get(photo.sequence).length;
  $("#sequence").hidden = total < 2;
  $("#sequence b").textContent = `Sequence of ${thousands(total)}${total > frames.length ? `, ${frames.length} shown` : ""}`;
  $("#frames").replaceChildren(...frames.map(frameButton));
  choose(view.chosen);
}

function frameButton(frame) {
  const properties = { title: shortTitle(frame), onclick: () => openPhoto(frame, view.anchor) };
  const button = make("button", properties, thumbnail(frame), frame.checked && make("span", {}, "✓"));
  button.setAttribute("aria-current", frame === view.photo);
  return button;
}

function choose(id) {
  const objects = shownObjects(view.photo);
  view.chosen = id;
  const weak = objectsOf(view.photo).filter((found) => !isShown(found) && !found.out);
  view.marks.replaceChildren(...overlay(view.photo, [...objects, ...weak], objects.length > 1 ? id : null));
  editor.chose();
  $$("#objects li").forEach((row, place) => row.classList.toggle("chosen", objects[place] ? objects[place].id === id : false));
}

function objectRow(found, place) {
  const { photo } = view;
  const [x0, y0, x1, y1] = found.box;
  const side = 1.2 * Math.max(x1 - x0, y1 - y0, 8);
  const [x, y] = [(x0 + x1) / 2, (y0 + y1) / 2];
  const clean = [...pixels(photo, "photo"), ...(view.sharp ? [part(photo, view.sharp)] : [])];
  const crop = picture([x - side / 2, y - side / 2, side, side], `Zoom to object ${place + 1}`, ...clean);
  if (!isShown(found)) crop.append(line(found.outline, "#ffffff", "mask"));
  const onclick = () => {
    zoomTo((0.8 * Math.min(stage.offsetWidth, stage.offsetHeight)) / side / fit(), [x, y]);
  };
  const range = found.interval ? ` (${found.interval.map((end) => end.toFixed(1)).join(" to ")})` : "";
  const text = make(
    "div",
    {},
    isShown(found) ? make("b", {}, `${place + 1}. `, ...named(found)) : make("b", {}, found.out ? "Not kept" : "Below the threshold"),
    found.verdict !== "added" && figure("score", scoreText(found.score)),
    found.rank && figure("rank", `${found.rank} of ${settings.ranks.length - 1}`),
    found.rank && figure("expected rank", found.expected.toFixed(2)),
    "time" in found && figure("search time", `${found.time.toFixed(1)} s${range}`),
    "group" in found && figure("recurs in", plural(recurrences(found.group), "photo")),
    found.verdict && figure("a person", found.dismissal ? "dismissed it" : `${found.verdict} it`),
    found.guessed && make("span", { className: "failed" }, "No animal was seen in the box, so this is only its ellipse."),
  );
  const className = found.verdict ?? (counts(found) ? "" : "weak");
  const row = make("li", { className }, make("button", { className: "crop", onclick }, crop), text);
  row.append(...editor.controls(found));
  for (const type of ["pointerdown", "focusin"]) row.addEventListener(type, () => isShown(found) && choose(found.id));
  return row;
}

const recurrences = (group) => howMany(photos, (photo) => photo.objects?.some((f) => f.group === group));

function neighbour(direction) {
  let place = listed.indexOf(view.anchor);
  do place += direction;
  while (listed[place] && unread(listed[place]));
  return listed[place];
}

function step(direction) {
  const photo = neighbour(direction);
  if (photo) openPhoto(photo);
  return photo;
}

// Screen pixels for each of the photo's, when it is shown whole.
function fit() {
  const [width, height] = details(view.photo).size;
  return Math.min(stage.offsetWidth / width, stage.offsetHeight / height);
}

function toPhoto(clientX, clientY) {
  const { left, top, width } = view.canvas.getBoundingClientRect();
  const scale = width / details(view.photo).size[0];
  return [(clientX - left) / scale, (clientY - top) / scale];
}

// Puts the photo's `point` at `anchor` on the screen. By default the middle stays where it is.
function zoomTo(zoom, point, anchor) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  anchor ??= [left + width / 2, top + height / 2];
  point ??= toPhoto(...anchor);
  view.zoom = Math.max(1, Math.min(zoom, MOST_ZOOM));
  const scale = view.zoom * fit();
  const [across, down] = details(view.photo).size.map((side) => `${side * scale}px`);
  Object.assign(view.canvas.style, { width: across, height: down });
  stage.style.overflow = view.zoom > 1 ? "auto" : "hidden";
  stage.scrollTo(point[0] * scale - anchor[0] + left, point[1] * scale - anchor[1] + top);
}

function setLayer(kind, on) {
  layers[on ? "add" : "delete"](kind);
  for (const box of $$(".layers input")) box.checked = layers.has(box.value);
  if (viewer.open) choose(view.chosen);
  else if (listed.length) show(first);
}

function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  const title = link.get("photo");
  takeChoices(link);
  const photo = title && photos.find((each) => titleOf(each) === title && !unread(each));
  if (photo) openPhoto(photo);
  else viewer.close();
}

const present = new Set(JSON.parse($("#present").textContent));
const mainLayer = present.has("instances") ? "instances" : "mask";
for (const label of $$(".layers label")) label.hidden = !present.has(label.dataset.layer);
$("#viewer-layers").append($(".layers").cloneNode(true));
for (const box of $$(".layers input")) box.onchange = () => setLayer(box.value, box.checked);
setLayer(scored ? "mask" : mainLayer, true);

stage.onwheel = (event) => {
  event.preventDefault();
  const anchor = [event.clientX, event.clientY];
  zoomTo(view.zoom * 2 ** (-event.deltaY / (event.ctrlKey ? 60 : 300)), toPhoto(...anchor), anchor);
};
stage.onpointerdown = (start) => {
  if (start.button || start.target === stage) return;
  const pan = start.pointerType === "mouse" && { move: (e) => stage.scrollBy(-e.movementX, -e.movementY) };
  const drag = editor.drag(start) ?? pan;
  if (!drag) return;
  stage.setPointerCapture(start.pointerId);
  stage.onpointermove = drag.move;
  stage.onpointerup = stage.onpointercancel = (event) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    drag.end?.(event);
  };
};
document.onkeydown = (event) => {
  const typing = event.target.matches("input[type=text], input[type=search]");
  if (!viewer.open || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (editor.key(event)) return event.preventDefault();
  const action = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!action) return;
  event.preventDefault();
  action(event);
};
viewer.onclose = () => {
  if (viewer.open) return;
  list(first);
  if (listed.includes(view.anchor)) show(listed.indexOf(view.anchor));
  $$("#cards a").find((link) => link.hash === linkTo(view.photo))?.focus();
};
$("#close").onclick = () => viewer.close();
$("#previous").onclick = keys.ArrowLeft;
$("#following").onclick = keys.ArrowRight;
$("#zoom-in").onclick = keys["+"];
$("#zoom-out").onclick = keys["-"];
window.onresize = () => viewer.open && zoomTo(view.zoom);
window.onhashchange = followLink;
