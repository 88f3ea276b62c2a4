// The side panel: the selected cluster's markers, motifs and coverage.

async function createPanelElements(cluster, colourBy) {
  const elements = [createNote(cluster.description)];
  for (const evidence of cluster.evidence) {
    if (evidence.note) elements.push(createHtml("p", { class: "note source" }, evidence.note));
    elements.push(...evidence.lists.flatMap((list) => createMarkerElements(list, colourBy)));
    if (evidence.motifs) elements.push(...createMotifElements(evidence.motifs));
    for (const locus of evidence.loci) elements.push(...(await createCoverageElements(locus)));
  }
  return elements;
}

function createMarkerElements({ title, subtitle, markers }, colourBy) {
  const buttons = markers.map(({ name, tooltip, colouring }) => {
    const action = { "data-colouring": colouring, click: () => colourBy(colouring) };
    const disabledAttributes = {
      disabled: "",
      title: `${tooltip}. Values omitted to limit the report size`,
    };
    return createHtml(
      "button",
      colouring === null ? disabledAttributes : { title: tooltip, ...action },
      name,
    );
  });
  return [createHeading(title, subtitle), createChips(buttons, "No significant markers.")];
}

function createMotifElements(motifs) {
  const names = motifs.map((motif) =>
    createHtml("span", { title: motif.motif }, `${motif.name} ×${motif.fold}`),
  );
  return [
    createHeading("Motifs", "fold enrichment"),
    createChips(names, "No motif is enriched in the marker peaks."),
  ];
}

async function createCoverageElements(locus) {
  const figure = await createTracksSvg(locus);
  const title = createHeading("Coverage", truncateText(locus.name, 20));
  title.prepend(
    createSaveButtons(
      () => `coverage ${locus.name}`,
      () => serialiseSvg(figure),
    ),
  );
  return [title, figure];
}

function createHeading(title, subtitle) {
  return createHtml("h4", {}, `${title} `, createHtml("span", {}, subtitle));
}

function createChips(items, emptyText) {
  return items.length ? createHtml("div", { class: "chips" }, ...items) : createNote(emptyText);
}

function createNote(text) {
  return createHtml("p", { class: "note" }, text);
}
