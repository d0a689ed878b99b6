// MathJax breaks no lines, so a formula that is wider than the page is shrunk until it fits.
// Below this size it would be too small to read, and scrolls instead.
const LEAST_PIXELS = 10;

const overflows = (element) => element.scrollWidth > element.clientWidth + 1;

function fitToThePage() {
  for (const box of document.querySelectorAll("div.math")) {
    const parts = [box, ...box.querySelectorAll("mjx-container")];
    box.style.fontSize = "";
    let size = parseFloat(getComputedStyle(box).fontSize);
    while (parts.some(overflows) && size > LEAST_PIXELS) {
      size = Math.max(LEAST_PIXELS, size - 0.5);
      box.style.fontSize = `${size}px`;
    }
  }
  for (const box of document.querySelectorAll(".scrolling")) {
    box.classList.toggle("overflows", overflows(box));
  }
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitToThePage();
  addEventListener("resize", fitToThePage);
  document.documentElement.dataset.fitted = "true";
});
