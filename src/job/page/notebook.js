// Renders a report in a notebook's output. Follows report.js. The shadow root keeps the report's
// styles and the notebook's apart, and hides the element's text table.
function defineReportElement(tag, style) {
  if (customElements.get(tag)) return;
  customElements.define(tag, class extends HTMLElement {
    connectedCallback() {
      if (this.shadowRoot) return;
      const report = JSON.parse(this.dataset.report);
      const notice = "This process does not run under Offramp, so numpy's calls are not seen. Use the kernel that 'offramp kernel' installs.";
      const main = makeElement("main", {}, ...renderSections([report], report.reasons),
        report.standalone ? makeElement("p", { id: "standalone" }, notice) : []);
      this.attachShadow({ mode: "open" }).append(makeElement("style", {}, style), main);
    }
  });
}
