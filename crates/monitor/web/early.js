// @ts-check
// Runs before the first paint, so that a chosen theme never flashes the other.

try {
  const chosen = localStorage.getItem("beowright-theme");
  if (chosen) document.documentElement.dataset.theme = chosen;
} catch {
  // Without storage, the system's theme applies.
}
