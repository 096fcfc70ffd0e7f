// Quarto's search box asks a global `Fuse` to add entries and to search them. MiniSearch answers.
const COMMON = new Set("a an and are can do does for how i in is it my of on or the to with".split(" "));
const term = (word) => (COMMON.has(word.toLowerCase()) ? null : stemmer(word));
const WORD = /[\p{L}\p{N}]+/gu;

// The guides answer most questions, and the main learner stands for those that share its methods.
const weight = ({ href }) =>
  /^guides\/|^reference\/commands/.test(href) ? 1.5 : href.startsWith("reference/conjugate.") ? 1.3 : 1;

// The text from just before the first word that was found.
function excerpt(text, terms) {
  const found = [...text.matchAll(WORD)].find(([word]) => terms.includes(term(word)));
  const start = found && found.index > 60 ? text.lastIndexOf(" ", found.index - 40) + 1 : 0;
  return (start ? "…" : "") + text.slice(start, start + 240);
}

globalThis.Fuse = class {
  entries = [];
  index = new MiniSearch({
    fields: ["title", "section", "text"],
    tokenize: (text) => text.match(WORD) ?? [],
    processTerm: term,
  });

  add(entry) {
    this.index.add({ ...entry, id: this.entries.push(entry) - 1 });
  }

  search(query, { limit }) {
    const found = this.index.search(query, {
      boost: { section: 3, title: 1.5 },
      boostDocument: (id) => weight(this.entries[id]),
      prefix: (word, i, words) => i === words.length - 1,
    });
    // Entries with more of the words come first. Quarto would open a page's top before its sections.
    found.sort((a, b) => b.queryTerms.length - a.queryTerms.length);
    const pages = new Set();
    const hits = found.filter(({ id }) => {
      const [page, section] = this.entries[id].href.split("#");
      return (section || !pages.has(page)) && pages.add(page);
    });
    return hits.slice(0, limit).map(({ id, terms }) => {
      const entry = this.entries[id];
      return { item: { ...entry, text: excerpt(entry.text, terms) } };
    });
  }
};
