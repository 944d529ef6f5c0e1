// The filters, the summary by folder, the cards and the download.
const PAGE = 48;
const MOST_CHIPS = 4;
const MOST_FOLDERS = 500;
const collator = new Intl.Collator(undefined, { numeric: true });
const wanted = { status: "all", folder: "" };
let listed = [];
let first = 0;

const STATUSES = {
  all: ["All", (photo) => !photo.other],
  found: ["Found", (photo) => photo.now === "found"],
  empty: ["Empty", (photo) => photo.now === "empty"],
  recurring: ["Recurring", (photo) => photo.objects?.some((f) => "group" in f && counts(f))],
  dismissed: ["Dismissed", (photo) => photo.objects?.some((found) => found.dismissal)],
  failed: ["Failed", (photo) => photo.now === "failed"],
  skipped: ["Skipped", (photo) => photo.now === "skipped"],
};
const CHECKS = {
  any: ["Checked or not", () => true],
  no: ["Not checked", (photo) => !photo.checked],
  yes: ["Checked", (photo) => photo.checked],
};
// The rank comes first, so that the order never disagrees with an object's colour.
const hardness = (found) => found.rank && found.rank + found.expected / 256;
const ORDERS = [
  ...settings.values.map(({ key, order, sign }) => [order, key, sign, (photo) => photo.values?.[key]]),
  ["Highest score first", "score", -1, topScore],
  ["Lowest score first", "score", 1, (photo) => extreme(Math.max, counted(photo), (f) => f.score)],
  ["Longest search time first", "time", -1, searchTime],
  ["Hardest to spot first", "rank", 1, (photo) => extreme(Math.min, counted(photo), hardness)],
  ["Oldest first", "taken", 1, (photo) => photo.taken],
  ["Newest first", "taken", -1, (photo) => photo.taken],
  ["By file name", "path", 1, titleOf],
];
// An evaluation opens on its worst photos.
const scored = photos.some((photo) => photo.values) && !settings.editing;
ORDERS.splice(scored ? settings.values.length : 0, 0, ["Most doubtful first", "doubt", -1, doubtOf]);
const orders = ORDERS.filter(([, key, , value]) => key === "path" || photos.some((photo) => value(photo) !== undefined));
const order = () => orders[$("#order").selectedIndex];

for (const photo of photos) photo.folder = photo.path.slice(0, photo.path.lastIndexOf("/") + 1);
const parentOf = (folder) => folder.replace(/[^/]*\/$/, "");
const filled = new Set(photos.map((photo) => photo.folder));
let common = photos[0]?.folder ?? "";
for (const folder of filled) while (!folder.startsWith(common)) common = parentOf(common);
if (filled.has(common)) common = parentOf(common);
// A folder has a row if it holds files, or several folders. Its row counts its subfolders too.
const lineage = (folder) => (folder.length > common.length ? [folder, ...lineage(parentOf(folder))] : []);
const branches = new Map();
for (const folder of new Set([...filled].flatMap(lineage))) {
  branches.set(parentOf(folder), (branches.get(parentOf(folder)) ?? 0) + 1);
}
const folders = [...new Set([...filled].flatMap(lineage))]
  .filter((folder) => filled.has(folder) || branches.get(folder) > 1)
  .sort(collator.compare);
const shortTitle = (photo) => titleOf(photo).slice(common.length);

// macOS stores accents decomposed, and keyboards type them composed.
const fold = (text) => text.normalize().toLowerCase();
const howMany = (among, test) => among.reduce((sum, photo) => sum + (test(photo) ? 1 : 0), 0);

// The address holds the threshold and the filters, so that a link shows what its sender saw.
const choices = () => ({ ...wanted, threshold, checks: $("#checks").value, order: $("#order").value, search: $("#search").value });
let defaults;
function linkTo(photo) {
  const chosen = Object.entries(choices()).filter(([key, value]) => value !== defaults[key]);
  return `#${new URLSearchParams([...(photo ? [["photo", titleOf(photo)]] : []), ...chosen])}`;
}

function takeChoices(link) {
  const before = defaults && linkTo();
  defaults ??= choices();
  const { status, folder, threshold: least, checks, order: label, search } = { ...defaults, ...Object.fromEntries(link) };
  Object.assign(wanted, { status: Object.hasOwn(STATUSES, status) ? status : "all", folder });
  setThreshold(least >= $("#threshold").min && least <= 1 ? Number(least) : settings.threshold);
  $("#checks").value = Object.hasOwn(CHECKS, checks) ? checks : defaults.checks;
  $("#order").value = orders.some(([each]) => each === label) ? label : defaults.order;
  $("#search").value = search;
  if (linkTo() !== before) list();
}

function list(start = 0) {
  for (const photo of photos) photo.now = statusOf(photo);
  const text = fold($("#search").value.trim());
  const near = photos.filter(
    (photo) =>
      photo.folder.startsWith(wanted.folder) &&
      (!text || fold([photo.path, ...labelsOf(photo)].join("\n")).includes(text)),
  );
  const [byStatus, byCheck] = [STATUSES[wanted.status][1], CHECKS[$("#checks").value][1]];
  const [ofStatus, ofCheck] = [near.filter(byStatus), near.filter(byCheck)];
  for (const button of $$("#statuses button")) {
    const [label, test] = STATUSES[button.value];
    button.textContent = `${label} ${thousands(howMany(ofCheck, test))}`;
    button.setAttribute("aria-pressed", button.value === wanted.status);
    button.hidden = !["all", "found", "empty", wanted.status].includes(button.value) && !photos.some(test);
  }
  for (const option of $("#checks").options) {
    const [label, test] = CHECKS[option.value];
    option.text = `${label} (${thousands(howMany(ofStatus, test))})`;
  }
  listed = sorted(ofStatus.filter(byCheck));
  if (!viewer.open) history.replaceState(null, "", linkTo());
  summarise();
  show(start);
}

function sorted(among) {
  const [, key, sign, value] = order();
  const compare = key === "path" ? collator.compare : (a, b) => (a < b ? -sign : a > b ? sign : 0);
  const pairs = among.map((photo) => [value(photo), photo]);
  const known = pairs.filter(([each]) => each !== undefined).sort((a, b) => compare(a[0], b[0]));
  return known.concat(pairs.filter(([each]) => each === undefined)).map(([, photo]) => photo);
}

function summarise() {
  const columns = [
    ["Photos", (photo) => !photo.other],
    ["Found", (photo) => photo.now === "found"],
    ["Empty", (photo) => photo.now === "empty"],
    ["Not read", (photo) => unread(photo) && !photo.other],
    ["Checked", (photo) => Boolean(photo.checked)],
  ].filter(([, test], place) => place < 3 || photos.some(test));
  const sums = new Map(["", ...folders].map((folder) => [folder, columns.map(() => 0)]));
  const rowsOf = new Map([...filled].map((own) => [own, ["", ...lineage(own)].map((each) => sums.get(each)).filter(Boolean)]));
  for (const photo of photos) {
    for (const sum of rowsOf.get(photo.folder)) columns.forEach(([, test], place) => test(photo) && sum[place]++);
  }
  const row = (folder) => {
    const button = make("button", { title: "Show only these photos" }, folder.slice(common.length, -1) || "All folders");
    button.setAttribute("aria-pressed", folder !== "" && folder === wanted.folder);
    button.onclick = () => {
      const place = $$("#folders button").indexOf(button);
      wanted.folder = folder === wanted.folder ? "" : folder;
      list();
      $$("#folders button")[place].focus();
    };
    const cells = sums.get(folder).map((sum) => make("td", {}, thousands(sum)));
    return make("tr", {}, make("td", {}, button), ...cells);
  };
  const heads = ["Folder", ...columns.map(([label]) => label)].map((label) => make("th", {}, label));
  const more = folders.length - MOST_FOLDERS;
  const rest = more > 0 && make("td", { colSpan: 6 }, `and ${plural(more, "more folder")}: search for one`);
  $("#folders").replaceChildren(
    make("thead", {}, make("tr", {}, ...heads)),
    make("tbody", {}, ...folders.slice(0, MOST_FOLDERS).map(row), rest && make("tr", {}, rest)),
    make("tfoot", {}, (folders.length !== 1 || filled.size > 1) && row("")),
  );
}

function card(photo) {
  const title = make("h3", {}, shortTitle(photo));
  if (unread(photo)) {
    const reason = make("span", { className: "failed" }, `${photo.status}: ${details(photo).reason}`);
    return make("article", {}, make("div", { className: "caption" }, title, reason));
  }
  const key = order()[1];
  const objects = shownObjects(photo).filter(counts);
  const chips = objects.slice(0, MOST_CHIPS).map((found) => {
    const score = found.verdict === "added" ? "added" : `score ${scoreText(found.score)}`;
    const notes = [score, "time" in found && `${found.time.toFixed(1)} s`, "group" in found && "recurring"];
    const className = "group" in found ? "chip recurring" : "chip";
    return make("span", { className }, ...named(found), " ", make("small", {}, notes.filter(Boolean).join(" · ")));
  });
  const more = objects.length - chips.length;
  const best = !objects.length && key === "score" && topScore(photo);
  const caption = make(
    "div",
    { className: "caption" },
    title,
    ...chips,
    more > 0 && make("span", { className: "quiet" }, `and ${more} more`),
    !objects.length && make("span", { className: "chip quiet" }, photo.now),
    best && figure("best score", scoreText(best), "sorted"),
    ...facts(photo, key),
  );
  const link = make("a", { href: linkTo(photo) }, thumbnail(photo), caption);
  return make("article", {}, link);
}

function show(start) {
  const pages = Math.max(1, Math.ceil(listed.length / PAGE));
  first = PAGE * Math.max(0, Math.min(Math.floor(start / PAGE), pages - 1));
  const page = listed.slice(first, first + PAGE);
  const range = `${thousands(first + 1)}–${thousands(first + page.length)} of ${thousands(listed.length)}`;
  $("#cards").replaceChildren(...page.map(card));
  $("#place").textContent = page.length ? range : "No photos match";
  $("#pages").hidden = pages === 1;
  $("#page").value = first / PAGE + 1;
  $("#last-page").textContent = thousands(pages);
  $("#back").disabled = first === 0;
  $("#next").disabled = first + PAGE >= listed.length;
}

function turn(start) {
  show(start);
  $("#cards a")?.focus({ preventScroll: true });
  $("#cards").scrollIntoView();
}

function download() {
  const values = settings.values.filter(({ key }) => photos.some((photo) => photo.values?.[key] !== undefined));
  const columns = {
    file_name: (photo) => details(photo).file,
    path: (photo) => photo.path,
    ...(photos.some((photo) => "seconds" in photo) && { frame_time_s: (photo) => photo.seconds }),
    status: statusOf,
    objects: (photo) => (photo.objects || photo.checked ? counted(photo).length : undefined),
    top_score(photo) {
      const judged = photo.checked || photo.objects?.some((found) => found.verdict);
      return judged ? Math.max(0, ...counted(photo).map((found) => found.score)) : details(photo).top;
    },
    doubt: (photo) => ("doubt" in photo ? Number(doubtOf(photo).toFixed(4)) : undefined),
    hardest_rank: (photo) => extreme(Math.min, counted(photo), (found) => found.rank),
    longest_search_time_s: searchTime,
    taken_at: (photo) => photo.taken,
    sequence: (photo) => photo.sequence,
    checked: (photo) => (photo.checked ? "TRUE" : "FALSE"),
    labels: (photo) => labelsOf(photo).join("; "),
    score_threshold: () => threshold,
    ...Object.fromEntries(values.map(({ key }) => [key, (photo) => photo.values?.[key]])),
  };
  // An apostrophe keeps a spreadsheet from running text as a formula.
  const text = (value) => `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const cell = (value) => (value && typeof value === "string" ? text(value) : (value ?? ""));
  const rows = listed.map((photo) => Object.values(columns).map((value) => cell(value(photo))));
  const lines = [Object.keys(columns), ...rows].map((row) => `${row.join()}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  make("a", { href, download: "filtered-photos.csv" }).click();
}

function setThreshold(value) {
  threshold = $("#threshold").value = value;
  $("#threshold-value").textContent = value.toFixed(places);
  $("#reset").hidden = value === settings.threshold;
}

const frames = howMany(photos, (photo) => "seconds" in photo);
const stills = howMany(photos, (photo) => !photo.other) - frames;
const totals = [stills || !frames ? plural(stills, "photo") : "", frames ? plural(frames, "video frame") : ""];
if (folders.length > 1) $("#by-folder summary").append(` (${thousands(folders.length)})`);
$("#help").open = innerWidth > 1000;
$("#total").textContent = totals.filter(Boolean).join(" and ");
$("#order").append(...orders.map(([label]) => new Option(label)));
$("#checks").append(...Object.keys(CHECKS).map((value) => new Option("", value)));
$("#checks").hidden = !settings.editing && !photos.some((photo) => photo.checked);
$("#slider").hidden = !photos.some((photo) => photo.objects);
for (const value of Object.keys(STATUSES)) {
  const onclick = () => ((wanted.status = value), list());
  $("#statuses").append(make("button", { type: "button", value, onclick }));
}
$("#threshold").oninput = ({ target }) => (setThreshold(Math.round(100 * target.value) / 100), list());
$("#reset").onclick = () => (setThreshold(settings.threshold), list(), $("#threshold").focus());
$("#order").onchange = $("#checks").onchange = $("#search").oninput = () => list();
$("#filters").onsubmit = (event) => event.preventDefault();
$("#download").onclick = download;
$("#back").onclick = () => turn(first - PAGE);
$("#next").onclick = () => turn(first + PAGE);
$("#page").onchange = ({ target }) => turn(((parseInt(target.value.replace(/\D/g, "")) || 1) - 1) * PAGE);
