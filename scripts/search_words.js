// Quarto looks for a query as one phrase. Its hits come first, then those that hold every word.
(() => {
  const words = (query) =>
    query.split(/\s+/).filter((word) => word.length > 1).map((word) => word.replace(/(?<=...)s$/i, ""));
  const search = Fuse.prototype.search;
  Fuse.prototype.search = function (query, options) {
    const hits = search.call(this, query, options);
    if (words(query).length < 2) return hits;
    const found = words(query).map((word) => new Set(search.call(this, word).map((hit) => hit.item)));
    const isInName = (item) => (word) => ` ${item.title} ${item.section}`.toLowerCase().includes(` ${word}`);
    const named = (item) => words(query.toLowerCase()).filter(isInName(item)).length;
    const more = [...found[0]]
      .filter((item) => found.every((each) => each.has(item)) && !hits.some((hit) => hit.item === item))
      .sort((a, b) => named(b) - named(a) || a.text.length - b.text.length);
    return [...hits, ...more.map((item) => ({ item }))].slice(0, options.limit);
  };
  const highlight = highlightMatch;
  highlightMatch = (query, text) => {
    const isThere = (part) => (text || "").toLowerCase().includes(part.toLowerCase());
    return highlight([query, ...words(query)].find(isThere) || query, text);
  };
})();
