// --- View state: open panels, scroll offsets and a confirmation message persist across a reload. ---
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

// Stores the view state in this history entry, for a return to it. The closest ancestor of `element` with an id
// keeps its viewport position. Without one, the first card or section in view does.
function recordViewState(element) {
  const isInView = (candidate) => candidate.getBoundingClientRect().bottom > 0;
  const anchor = element?.closest("[id]") ?? (scrollY > 0 ? queryAll("section[id]").find(isInView) : null);
  const viewState = {
    openPanels: queryAll("details[open][id]").map((panel) => panel.id),
    tableScrolls: queryAll(".scroll").map((element) => [element.scrollLeft, element.scrollTop]),
    anchor: anchor?.id,
    anchorTop: anchor?.getBoundingClientRect().top,
    pageScroll: scrollY,
  };
  history.replaceState(viewState, "");
  history.scrollRestoration = "manual"; // the old offset is wrong if the page height changes
}

// Stores the view state for the next load too.
function saveViewState(element, message = "") {
  recordViewState(element);
  sessionStorage.setItem("viewState", JSON.stringify({ ...history.state, message }));
}

function restoreViewState() {
  const viewState = JSON.parse(sessionStorage.getItem("viewState")) ?? history.state;
  const isProgressPage = document.querySelector("progress");
  if (!viewState || isProgressPage) return;
  sessionStorage.removeItem("viewState");
  for (const id of viewState.openPanels) document.getElementById(id)?.setAttribute("open", "");
  queryAll(".scroll").forEach((element, index) => element.scrollTo(...(viewState.tableScrolls[index] ?? [0, 0])));
  const anchor = document.getElementById(viewState.anchor);
  scrollTo(0, anchor ? scrollY + anchor.getBoundingClientRect().top - viewState.anchorTop : viewState.pageScroll);
  recordViewState();
  if (viewState.message) showConfirmation(viewState.message);
}

function showConfirmation(html) {
  const element = document.querySelector(".saved");
  element.innerHTML = html;
  element.hidden = false;
  addEventListener("input", () => (element.hidden = true), { once: true });
  setTimeout(() => (element.hidden = true), 10_000);
}

const isServed = "stamp" in document.body.dataset;
if (isServed) {
  addEventListener("DOMContentLoaded", restoreViewState); // after the tables are filtered and sorted
  addEventListener("pageshow", ({ persisted }) => persisted && restoreViewState());
  for (const type of ["scrollend", "toggle"]) addEventListener(type, () => history.state && recordViewState(), true);
  // An entry without a view state uses the browser's own scroll restoration.
  addEventListener("pagehide", () => history.state || (history.scrollRestoration = "auto"));
  for (const link of queryAll("a[data-keeps-view]")) link.addEventListener("click", () => saveViewState());
}

// --- URL state: the query string holds all page state, and a control changes only its own parameters. ---
const WHAT_IF_PARAMETERS = ["start", "out", "in"];
const getCurrentQuery = () => new URLSearchParams(location.search);

function buildUrl(baseUrl, name, value) {
  const url = new URL(baseUrl);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  return url;
}

// Writes client-side state to the URL and to the links that target this page, without navigating.
function storeParameter(name, value) {
  history.replaceState(history.state, "", buildUrl(location, name, value));
  for (const link of queryAll("a[data-here]")) link.href = buildUrl(link.href, name, value);
}

// A default that may change, such as the latest backtest, is written to the URL so that a reload keeps it.
for (const { dataset } of queryAll("[data-parameter]")) storeParameter(dataset.parameter, dataset.value);

function removeWhatIfs(query, players) {
  for (const name of WHAT_IF_PARAMETERS) players.forEach((player) => query.delete(name, player));
}

// Adds the what-ifs of `form` to `query`. Each replaces any earlier one on that player or on that team's goalie.
function addWhatIfs(query, form) {
  for (const menu of queryAll("select", form).filter((menu) => menu.value)) {
    removeWhatIfs(query, [menu.value, ...(menu.dataset.replaces ?? "").split(" ")]);
    query.append(menu.name, menu.value);
  }
}

function setFormParameters(query, form) {
  const names = queryAll("[name]", form).map((field) => field.name);
  if (names.includes("date")) names.push("season", ...WHAT_IF_PARAMETERS); // these depend on the date
  names.forEach((name) => query.delete(name));
  for (const [name, value] of new FormData(form)) if (value) query.append(name, value);
}

for (const form of queryAll("form[data-address]")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const query = getCurrentQuery();
    if (form.dataset.address === "what-ifs") addWhatIfs(query, form);
    else setFormParameters(query, form);
    saveViewState(form);
    location.assign(`?${query}`);
  });

  // `change` fires on every arrow key and on every month of a date picker, so only a pointer selection in a
  // <select> or checkbox submits immediately. Other input requires Enter or the submit button.
  let isKeyDown = false;
  form.addEventListener("keydown", (event) => {
    isKeyDown = true;
    if (event.key === "Enter" && event.target.matches("select") && form.classList.contains("changed")) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  for (const type of ["keyup", "pointerdown"]) addEventListener(type, () => (isKeyDown = false));
  form.addEventListener("change", ({ target }) => {
    if (!isKeyDown && target.matches("select, [type=checkbox]")) form.requestSubmit();
  });
}

addEventListener("input", ({ target }) => target.form?.classList.add("changed"));
// After Back, the browser would restore typed values that differ from the URL.
addEventListener("pageshow", () => {
  for (const form of queryAll("form[data-address]")) {
    form.reset();
    form.classList.remove("changed");
  }
});

// --- Tables: filtering and sorting. The server generates each row's search keys. ---
function tokenizeText(text) {
  const letters = [...text.normalize("NFKD")].map((character) => CHARACTER_MAP[character] ?? "");
  return letters.join("").split(" ").filter(Boolean);
}

// Returns whether all `tokens`, singly or concatenated, are in `keys`. The last may be a prefix.
function matchesKeys(tokens, keys) {
  if (keys.includes(` ${tokens.join("")}`)) return true;
  const matchesAtSplit = (_, splitIndex) =>
    splitIndex > 0 && keys.includes(` ${tokens.slice(0, splitIndex).join("")} `) && matchesKeys(tokens.slice(splitIndex), keys);
  return tokens.some(matchesAtSplit);
}

function listBigrams(word) {
  return new Set([...` ${word}`].map((_, index) => ` ${word} `.slice(index, index + 2)));
}

// Returns the mean over `tokens` of the highest Dice coefficient between its bigrams and those of one of `keys`.
function computeSimilarity(tokens, keys) {
  const keyBigrams = keys.split(" ").filter((key) => /\D/.test(key)).map(listBigrams);
  const computeBest = (bigrams) =>
    Math.max(0, ...keyBigrams.map((other) => (2 * bigrams.intersection(other).size) / (bigrams.size + other.size)));
  return tokens.map(listBigrams).map(computeBest).reduce((sum, value) => sum + value, 0) / tokens.length;
}

function showSuggestion(element, tokens) {
  const rows = queryAll("[data-group]:not([data-group=game]) [data-keys]");
  const similarities = rows.map((row) => computeSimilarity(tokens, row.dataset.keys));
  const highest = Math.max(...similarities);
  element.hidden = !(highest >= MIN_SUGGESTION_SIMILARITY);
  if (!element.hidden) element.firstElementChild.replaceChildren(rows[similarities.indexOf(highest)].firstElementChild.cloneNode(true));
}

const filters = queryAll("[data-filter]");

function applyFilters() {
  const values = Object.fromEntries(filters.map((filter) => [filter.dataset.filter, filter.value]));
  const text = values.find ?? values.q;
  const tokens = tokenizeText(text);
  const isSearchable = tokens.length > 0 || text.trim() === "";
  const matchesRow = ({ keys, position, games }) =>
    isSearchable &&
    matchesKeys(tokens, keys) &&
    (!values.position || values.position.includes(position)) &&
    (!values.min_games || Number(games) >= Number(values.min_games));
  const rows = queryAll("[data-keys]");
  for (const row of rows) row.hidden = !matchesRow(row.dataset);
  for (const group of queryAll("[data-group]")) group.hidden = !group.querySelector("[data-keys]:not([hidden])");
  const hasMatch = rows.some((row) => !row.hidden);
  document.querySelector(".nothing-fits").hidden = hasMatch;
  if (!hasMatch) queryAll(".suggestion").forEach((element) => showSuggestion(element, tokens));
  for (const [name, value] of Object.entries(values)) storeParameter(name, value);
}

for (const filter of filters) {
  filter.value = getCurrentQuery().get(filter.dataset.filter) ?? "";
  filter.addEventListener("input", applyFilters);
}
if (filters.length) applyFilters();

// `order` is a column name, prefixed with "-" for ascending order. Missing values sort last.
function sortRows(table, order) {
  const buttons = queryAll("th button", table);
  const heading = buttons.find((button) => button.name === order.replace("-", ""))?.parentElement;
  if (!heading) return;
  const sign = order.startsWith("-") ? -1 : 1;
  const getSortKey = (row) => {
    const value = parseFloat(row.cells[heading.cellIndex].dataset.value);
    return isNaN(value) ? -Number.MAX_SAFE_INTEGER : sign * value;
  };
  const body = table.tBodies[0];
  const keyedRows = [...body.rows].map((row) => ({ row, sortKey: getSortKey(row) }));
  body.append(...keyedRows.sort((one, other) => other.sortKey - one.sortKey).map(({ row }) => row));
  buttons.forEach((button) => button.parentElement.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign < 0 ? "ascending" : "descending");
  storeParameter("sort", order);
}

const sortTables = (order) => queryAll("[data-sortable]").forEach((table) => sortRows(table, order));
for (const button of queryAll("[data-sortable] th button")) {
  button.addEventListener("click", () => {
    const isSortColumn = getCurrentQuery().get("sort") === button.name;
    sortTables(isSortColumn ? `-${button.name}` : button.name);
  });
}
sortTables(getCurrentQuery().get("sort") ?? "");

// --- Shot map: the value under the pointer. `_build_value_lookup` in pages/shot_map.py describes the data. ---
function findCellIndex(centers, coordinate) {
  return Math.round((coordinate - centers[0]) / (centers[1] - centers[0]));
}

for (const picture of queryAll("[data-lookup]")) {
  const { corners: [[left, top], [right, bottom]], x, y, values } = JSON.parse(picture.dataset.lookup);
  const output = picture.querySelector("output");
  const showValue = ({ clientX, clientY }) => {
    const box = picture.getBoundingClientRect();
    const across = (clientX - box.left) / box.width;
    const down = (clientY - box.top) / box.height;
    const value = values[findCellIndex(x, top + down * (bottom - top))]?.[findCellIndex(y, left + across * (right - left))];
    output.hidden = !(value >= 0);
    output.value = `${(value / 10).toFixed(1)}%`;
    Object.assign(output.style, { left: `${100 * across}%`, top: `${100 * down}%` });
  };
  for (const type of ["pointerdown", "pointermove"]) picture.addEventListener(type, showValue);
  // A finger's value stays after it is lifted.
  picture.addEventListener("pointerleave", ({ pointerType }) => (output.hidden ||= pointerType === "mouse"));
}

// --- POST forms: an error is shown inline, and the fields keep their values. ---
const UNPROCESSABLE_STATUS = 422;
const NO_RESPONSE_MESSAGE = "Salad did not confirm this. Check that it is still running, and try again.";

async function postForm(form) {
  try {
    const response = await fetch(location.pathname, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    const hasMessage = response.ok || response.status === UNPROCESSABLE_STATUS;
    return { isSaved: response.ok, message: hasMessage ? await response.text() : NO_RESPONSE_MESSAGE };
  } catch {
    return { isSaved: false, message: NO_RESPONSE_MESSAGE };
  }
}

for (const form of queryAll("form[method=post]")) {
  const button = form.querySelector("button");
  const errorElement = form.querySelector(".refused");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true;
    const { isSaved, message } = await postForm(form);
    errorElement.hidden = isSaved;
    if (isSaved) {
      const url = new URL(location);
      removeWhatIfs(url.searchParams, new FormData(form).getAll("player")); // saved news replaces a what-if
      history.replaceState(null, "", url);
      saveViewState(form, message);
      location.reload();
    } else {
      errorElement.innerHTML = message;
      button.disabled = false;
    }
  });
}

// --- Updates: deferred fragments, and reloading when the data version changes. ---
const LIVE_RELOAD_SECONDS = 20;
const VERSION_POLL_SECONDS = 3;

async function loadFragment(placeholder) {
  const showFailure = (hasFailed) => {
    placeholder.querySelector(".working").hidden = hasFailed;
    placeholder.querySelector(".refused").hidden = !hasFailed;
  };
  showFailure(false);
  try {
    const response = await fetch(buildUrl(location, "part", placeholder.dataset.part));
    if (response.ok) placeholder.outerHTML = await response.text();
    else showFailure(true);
  } catch {
    showFailure(true);
  }
}

for (const placeholder of queryAll("[data-part]")) {
  placeholder.querySelector("button").addEventListener("click", () => loadFragment(placeholder));
  loadFragment(placeholder);
}

// Reloads if `isStale` accepts the server's data version, unless the server is unreachable or a form is in use.
async function reloadIfStale(isStale) {
  const version = await fetch("stamp").then((response) => response.text(), () => null);
  const isFormInUse = document.querySelector("form:focus-within, form.changed, form button:disabled");
  if (version === null || !isStale(version) || isFormInUse) return;
  saveViewState();
  location.reload();
}

if (isServed) {
  setInterval(reloadIfStale, 1000 * VERSION_POLL_SECONDS, (version) => version !== document.body.dataset.stamp);
}
if (document.querySelector("[data-live]")) setInterval(reloadIfStale, 1000 * LIVE_RELOAD_SECONDS, () => true);
