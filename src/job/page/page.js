// Renders the file of --report from its data elements. Follows report.js.
document.addEventListener("DOMContentLoaded", () => {
  const readData = (kind) => [...document.querySelectorAll(`script.${kind}`)].map((element) => JSON.parse(element.textContent));
  const latest = groupBy(readData("report"), "rank").map(([, group]) => group.at(-1));
  const reports = sortDescending(latest, (report) => -report.rank);
  const [descriptions] = readData("reasons");
  const command = reports[0].command.join(" ");
  document.title = `Offramp: ${command.slice(0, 80)}`;
  document.body.append(makeElement("main", {},
    makeElement("p", {}, "Offramp report"), makeElement("h1", {}, command), ...renderSections(reports, descriptions), renderLibraries(reports)));
});
