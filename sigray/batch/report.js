// User-supplied text is inserted only as text nodes. The DOM holds one page of the list at a time.
const ROWS_PER_PAGE = 100;
const MANUAL_REVIEW_GROUP = "need a person";
const ALL_ROWS_GROUP = "in all";
const $ = (id) => document.getElementById(id);
const metadata = JSON.parse($("metadata").textContent);
const rows = JSON.parse($("rows").textContent);

const reviewQueue = rows.filter(
  (row) => metadata.manualReviewVerdicts.includes(row.verdict) || row.copyOf,
);
const groups = new Map([
  [MANUAL_REVIEW_GROUP, reviewQueue],
  ...metadata.verdicts.map((verdict) => [verdict, rows.filter((row) => row.verdict === verdict)]),
  [ALL_ROWS_GROUP, rows],
]);
let selectedGroup = reviewQueue.length ? MANUAL_REVIEW_GROUP : ALL_ROWS_GROUP;
let filteredRows = [];
let selectedIndex = 0;

// Decisions. Each is a separate localStorage item, so that two tabs do not overwrite each other.
// A decision record is [decision, Unix time in seconds].

const STORAGE_PREFIX = `sigray/${metadata.archive}/`;
const decisions = new Map();
const undoStack = [];

// Shows a warning if localStorage is full or disabled. Decisions are then held in memory only.
function accessStorage(callback) {
  try {
    callback(localStorage);
  } catch {
    $("warning").hidden = false;
  }
}

function loadDecision(storageKey, json) {
  if (!storageKey?.startsWith(STORAGE_PREFIX)) return;
  const rowKey = storageKey.slice(STORAGE_PREFIX.length);
  if (json) decisions.set(rowKey, JSON.parse(json));
  else decisions.delete(rowKey);
}

// Deletes the row's decision if `decisionRecord` is undefined.
function saveDecision(row, decisionRecord) {
  const storageKey = STORAGE_PREFIX + row.key;
  const json = decisionRecord && JSON.stringify(decisionRecord);
  loadDecision(storageKey, json);
  accessStorage((storage) =>
    json ? storage.setItem(storageKey, json) : storage.removeItem(storageKey),
  );
}

const getDecision = (row) => decisions.get(row.key)?.[0];

function decideSelectedRow(decision) {
  const row = filteredRows[selectedIndex];
  if (!row) return;
  undoStack.push([row, decisions.get(row.key)]);
  saveDecision(row, decision && [decision, Math.floor(Date.now() / 1000)]);
  selectRow(selectedIndex + (decision ? 1 : 0));
}

function undoDecision() {
  if (!undoStack.length) return;
  const [row, previousRecord] = undoStack.pop();
  saveDecision(row, previousRecord);
  selectRow(filteredRows.includes(row) ? filteredRows.indexOf(row) : selectedIndex);
}

function formatCsvCell(value) {
  const text = String(value ?? "");
  // Escape text that a spreadsheet would evaluate as a formula.
  return `"${/^\s*[=+\-@]/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function exportDecisions() {
  const columns = {
    document: (row) => row.document,
    signer: (row) => row.signer,
    decision: getDecision,
    decided_at: (row) => new Date(decisions.get(row.key)[1] * 1000).toISOString(),
    verdict: (row) => row.verdict,
    reason: (row) => row.reason,
    forgery_probability: (row) => row.probability,
    page: (row) => row.page,
    box: (row) => row.box?.join(" "),
    document_sha256: (row) => row.sha256,
    model: () => metadata.model,
  };
  const formatRow = (row) => Object.values(columns).map((getValue) => formatCsvCell(getValue(row)));
  const lines = [Object.keys(columns), ...rows.filter(getDecision).map(formatRow)];
  // Excel needs the byte-order mark to detect UTF-8.
  const blob = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(blob), download: "decisions.csv" }).click();
}

// Rendering.

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const formatNumber = (value) => value.toLocaleString("en");
const formatReason = (reason) => reason.replaceAll("_", " ");
const getImageUrl = (name) => `${metadata.imageDirectory}/${name}.jpg`;
const createImage = (name, alt, className = "") =>
  createElement("img", { src: getImageUrl(name), alt, className });
// <bdi> prevents right-to-left text from reordering the text around it.
const createIsolatedText = (text) => createElement("bdi", {}, text);

function formatProbability({ probability, reason }) {
  if (probability === undefined || reason === "copy") return undefined;
  if (probability > 0.99) return "over 99%";
  return probability < 0.01 ? "under 1%" : `${Math.round(probability * 100)}%`;
}

function createListItem(row, index) {
  const decision = getDecision(row);
  const onclick = () => selectRow(index);
  return createElement(
    "li",
    { className: row.verdict, ariaCurrent: index === selectedIndex, onclick },
    createElement("span", { className: "name" }, createIsolatedText(row.document)),
    createElement("span", { className: "verdict" }, row.verdict),
    createElement(
      "span",
      { className: "muted" },
      ...(row.signer ? [createIsolatedText(row.signer), " · "] : []),
      formatReason(row.reason),
    ),
    createElement("span", { className: decision ?? "" }, decision ?? formatProbability(row) ?? ""),
  );
}

function renderList() {
  const start = selectedIndex - (selectedIndex % ROWS_PER_PAGE);
  const pageRows = filteredRows.slice(start, start + ROWS_PER_PAGE);
  const end = start + pageRows.length;
  $("list").replaceChildren(...pageRows.map((row, offset) => createListItem(row, start + offset)));
  $("list").children[selectedIndex - start]?.scrollIntoView({ block: "nearest" });
  $("range").textContent = end
    ? `${formatNumber(start + 1)}–${formatNumber(end)} of ${formatNumber(filteredRows.length)}`
    : "";
  $("previous-page").disabled = !start;
  $("next-page").disabled = end === filteredRows.length;
  $("previous-page").onclick = () => selectRow(start - ROWS_PER_PAGE);
  $("next-page").onclick = () => selectRow(end);
}

function renderDetails(row) {
  $("row").className = $("verdict").textContent = row.verdict;
  $("row-reason").textContent = formatReason(row.reason);
  $("document").textContent = row.document;
  $("message").textContent = row.message ?? metadata.messages[row.reason];
  $("accept").ariaPressed = getDecision(row) === "accepted";
  $("reject").ariaPressed = getDecision(row) === "rejected";
  $("clear").disabled = !getDecision(row);
  const fields = Object.entries({
    "Claimed signer": row.signer,
    "Forgery probability": formatProbability(row),
    "Copy of": row.copyOf,
    Page: row.page,
    Box: row.box?.join(","),
  });
  const createField = ([label, value]) =>
    createElement(
      "div",
      {},
      createElement("dt", {}, label),
      createElement("dd", {}, createIsolatedText(value)),
    );
  $("fields").replaceChildren(...fields.filter(([, value]) => value).map(createField));
}

// Returns the row of the other document that contains this row's signature, if there is one.
function findCopySourceRow(row) {
  if (!row.copyOf) return undefined;
  const candidates = reviewQueue.filter((other) => other.copyOf && other.document === row.copyOf);
  // If that document has several rows, another signer's row would show an unrelated signature.
  return candidates.length === 1
    ? candidates[0]
    : candidates.find((other) => other.signer === row.signer);
}

function renderFigure(id, images, caption) {
  $(id).hidden = !images.length;
  $(id).lastElementChild.replaceChildren(...images);
  if (caption) $(id).firstElementChild.textContent = caption;
}

// Returns an array with the row's image of this kind, or an empty array if it has none.
const createRowImages = (row, kind, alt) =>
  row?.imageKinds?.includes(kind) ? [createImage(`${row.key}-${kind}`, alt)] : [];

function renderImages(row) {
  const { key, imageKinds = [], referenceIds = [], referenceCount, page, copyOf } = row;
  const hasOverlay = imageKinds.includes("marked");
  const questionedKind = hasOverlay && $("show-overlay").checked ? "marked" : "signature";
  renderFigure("questioned", createRowImages(row, questionedKind, "The signature"));

  const countNote =
    referenceIds.length < referenceCount ? `, ${referenceIds.length} of ${referenceCount}` : "";
  const copyNote = referenceIds.includes(copyOf) ? ": the signature is a copy of the first" : "";
  renderFigure(
    "references",
    referenceIds.map((id) => createImage(id, `Reference ${id}`, id === copyOf ? "source" : "")),
    `References${countNote}${copyNote}`,
  );

  const pageCaption = page ? `Page ${page}` : "Last page";
  renderFigure("page", createRowImages(row, "page", "The page"), pageCaption);
  $("page").lastElementChild.href = getImageUrl(`${key}-page`);

  const sourceRow = findCopySourceRow(row);
  const sourceAlt = "The same signature on the other document";
  renderFigure("copy-source", createRowImages(sourceRow, "signature", sourceAlt));
  renderFigure("copy-source-page", createRowImages(sourceRow, "page", "The other document's page"));
  if (sourceRow) $("copy-source-page").lastElementChild.href = getImageUrl(`${sourceRow.key}-page`);

  $("pages").hidden = $("page").hidden;
  $("legend").hidden = !hasOverlay;
  $("comparison").hidden = $("questioned").hidden && $("references").hidden;
}

function selectRow(index) {
  selectedIndex = Math.max(Math.min(index, filteredRows.length - 1), 0);
  const row = filteredRows[selectedIndex];
  $("row").hidden = !row;
  $("empty-state").hidden = Boolean(row);
  renderList();
  if (row) {
    renderDetails(row);
    renderImages(row);
  }
  const decidedCount = reviewQueue.filter(getDecision).length;
  Object.assign($("progress"), { max: reviewQueue.length || 1, value: decidedCount });
  $("decided-count").textContent =
    `${formatNumber(decidedCount)} of ${formatNumber(reviewQueue.length)} decided`;
}

// Filters. They are applied only when they change, so a row stays listed after it is decided.

const normalizeText = (text) => text.normalize("NFKC").toLowerCase();
const getSearchText = (row) =>
  (row.searchText ??= normalizeText(`${row.document} ${row.signer ?? ""}`));

function applyFilters() {
  const searchTerms = normalizeText($("search").value).split(/\s+/).filter(Boolean);
  const [reason, decision] = [$("reason-filter").value, $("decision-filter").value];
  filteredRows = groups.get(selectedGroup).filter(
    (row) =>
      (!reason || row.reason === reason) &&
      (!decision || (getDecision(row) ?? "undecided") === decision) &&
      searchTerms.every((term) => getSearchText(row).includes(term)),
  );
  for (const button of $("totals").children) button.ariaPressed = button.value === selectedGroup;
  $("empty-state").textContent =
    selectedGroup === ALL_ROWS_GROUP
      ? "No rows match."
      : `No rows match under “${selectedGroup}”. Try “${ALL_ROWS_GROUP}”.`;
  // Resume at the first undecided row.
  selectRow(filteredRows.findIndex((row) => !getDecision(row)));
}

// Initialization and event handlers.

for (const [name, groupRows] of groups) {
  if (!groupRows.length) continue;
  const onclick = () => {
    selectedGroup = name;
    applyFilters();
  };
  const className = metadata.verdicts.includes(name) ? name : "";
  const rowCount = createElement("b", {}, formatNumber(groupRows.length));
  $("totals").append(
    createElement("button", { value: name, className, onclick }, rowCount, ` ${name}`),
  );
}
for (const reason of [...new Set(rows.map((row) => row.reason))].sort()) {
  $("reason-filter").append(new Option(formatReason(reason), reason));
}

$("search").oninput = $("reason-filter").onchange = $("decision-filter").onchange = applyFilters;
$("show-overlay").onchange = () => selectRow(selectedIndex);
$("accept").onclick = () => decideSelectedRow("accepted");
$("reject").onclick = () => decideSelectedRow("rejected");
$("clear").onclick = () => decideSelectedRow(undefined);
$("export").onclick = exportDecisions;

const NAVIGATION_KEYS = { j: 1, arrowdown: 1, k: -1, arrowup: -1 };
const ACTION_KEYS = {
  a: $("accept").onclick,
  r: $("reject").onclick,
  c: $("clear").onclick,
  u: undoDecision,
  e: exportDecisions,
  m: () => $("show-overlay").click(),
  "/": () => $("search").select(),
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === $("search")) {
    if (key !== "enter" && key !== "escape") return;
    event.target.blur();
  } else if (event.target.tagName === "SELECT" && key.startsWith("arrow")) {
    return;
  } else if (key in NAVIGATION_KEYS) {
    selectRow(selectedIndex + NAVIGATION_KEYS[key]);
  } else if (key in ACTION_KEYS) {
    // Ignore auto-repeat, which would decide rows that the reviewer has not seen.
    if (!event.repeat) ACTION_KEYS[key]();
  } else {
    return;
  }
  event.preventDefault();
});

addEventListener("storage", (event) => {
  loadDecision(event.key, event.newValue);
  selectRow(selectedIndex);
});

accessStorage((storage) => Object.entries(storage).forEach((item) => loadDecision(...item)));
applyFilters();
