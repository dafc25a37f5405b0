// To prevent HTML injection, names and messages are only ever inserted as text nodes.
const MAX_SUGGESTED_SIGNERS = 20;
const MAX_REFERENCE_IMAGES = 4;

const getElement = (id) => document.getElementById(id);
const keyInput = getElement("key");
const signerInput = getElement("signer");
const referencesInput = getElement("references");

function createElement(tagName, ...children) {
  const element = document.createElement(tagName);
  element.append(...children);
  return element;
}

/** POST `body` to the API, or GET if there is none. Resolve to a Blob for a PNG, otherwise JSON. */
async function callApi(path, body) {
  const headers = {
    Authorization: `Bearer ${keyInput.value.trim()}`,
    "X-Sigray-Client": "web-page", // Selects remedies that are possible on this page.
  };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  if (response.status === 401) throw new Error("The API key is not valid.");
  if (response.headers.get("Content-Type") === "image/png") return response.blob();
  const json = await response.json();
  if (!response.ok) throw new Error(json.message);
  return json;
}

/** Show one of the three output panels, optionally replacing its text, and hide the others. */
function showPanel(panelId, text) {
  for (const id of ["status", "error", "result"]) getElement(id).hidden = id !== panelId;
  if (text) getElement(panelId).textContent = text;
}

async function updateSignerSuggestions() {
  const prefix = signerInput.value;
  const query = new URLSearchParams({ prefix, limit: MAX_SUGGESTED_SIGNERS });
  const signers = await callApi(`v1/signers?${query}`).catch(() => []);
  if (prefix !== signerInput.value) return; // The input has changed, so this response is stale.
  getElement("signers").replaceChildren(...signers.map(({ signer }) => new Option(signer, signer)));
}

/** Return the path and body of the compare, verify or detect request that the form describes. */
function buildRequest() {
  const [body, references, signer] = [new FormData(), referencesInput.files, signerInput.value];
  body.append(references.length ? "questioned" : "document", getElement("document").files[0]);
  for (const file of references) body.append("references", file);
  if (references.length) return ["v1/compare", body];
  return [signer ? `v1/signers/${encodeURIComponent(signer)}/verify` : "v1/detect", body];
}

function formatForgeryProbability({ forgery_probability: probability, copy_of: copyOf }) {
  if (probability === null || copyOf) return null;
  if (probability > 0.99) return "over 99%";
  return probability < 0.01 ? "under 1%" : `${Math.round(probability * 100)}%`;
}

/** Resolve to figure elements for the most recent references of the result's signer. */
async function loadReferenceFigures({ signer, reference_ids: referenceIds }) {
  if (!signer) return [];
  const loadFigure = async (id) => {
    const png = await callApi(`v1/signers/${encodeURIComponent(signer)}/references/${id}`);
    const image = Object.assign(new Image(), { src: URL.createObjectURL(png), alt: "A reference" });
    image.onload = () => URL.revokeObjectURL(image.src);
    return createElement("figure", image, createElement("figcaption", "Reference"));
  };
  return Promise.all(referenceIds.slice(-MAX_REFERENCE_IMAGES).map(loadFigure)).catch(() => []);
}

async function renderResult(result) {
  getElement("reference-images").replaceChildren(...(await loadReferenceFigures(result)));
  getElement("verdict").className = getElement("verdict").textContent = result.verdict;
  getElement("document-name").textContent = result.document;
  getElement("message").textContent = result.message;
  const details = Object.entries({
    Signer: result.signer,
    "Forgery probability": formatForgeryProbability(result),
    References: result.reference_ids.length,
    "Signatures found": result.signatures.length,
    Page: result.page,
    Box: result.box?.join(","),
  }).filter(([, value]) => value);
  const renderDetail = ([name, value]) => {
    const description = createElement("dd", createElement("bdi", value));
    return createElement("div", createElement("dt", name), description);
  };
  getElement("details").replaceChildren(...details.map(renderDetail));
  const { page, signature, marked } = result.pictures;
  for (const [id, jpeg] of Object.entries({ page, signature: marked ?? signature })) {
    getElement(id).hidden = !jpeg;
    if (jpeg) getElement(id).firstElementChild.src = `data:image/jpeg;base64,${jpeg}`;
  }
  getElement("signature").lastElementChild.textContent = marked
    ? "Red: the strokes that differ most from the references"
    : "";
  showPanel("result");
}

getElement("form").onsubmit = async (event) => {
  event.preventDefault();
  getElement("submit-button").disabled = true;
  showPanel("status", "Checking…");
  try {
    const [path, body] = buildRequest();
    await renderResult(await callApi(`${path}?pictures=true`, body));
  } catch (error) {
    showPanel("error", error.message);
  }
  getElement("submit-button").disabled = false;
};

// Reference files and a signer name are mutually exclusive, so setting either clears the other.
referencesInput.onchange = () => (signerInput.value = "");
signerInput.oninput = () => {
  referencesInput.value = "";
  updateSignerSuggestions();
};

for (const dropZone of document.querySelectorAll(".drop-zone")) {
  const input = dropZone.querySelector("input");
  dropZone.ondragover = (event) => {
    event.preventDefault();
    dropZone.classList.add("drag-over");
  };
  dropZone.ondragleave = () => dropZone.classList.remove("drag-over");
  dropZone.ondrop = (event) => {
    event.preventDefault();
    dropZone.classList.remove("drag-over");
    const { files } = event.dataTransfer;
    if (files.length > 1 && !input.multiple) return showPanel("error", "Drop only one document.");
    input.files = files;
    input.dispatchEvent(new Event("change"));
  };
}

keyInput.value = sessionStorage.getItem("sigray-key") ?? "";
keyInput.onchange = () => {
  sessionStorage.setItem("sigray-key", keyInput.value);
  updateSignerSuggestions();
};
if (keyInput.value) updateSignerSuggestions();
