// Sphinx scores a page by its best word alone. This adds the weights that ranking.py gives to all words of the query.
var Scorer = {
  objNameMatch: 11,
  objPartialMatch: 0,
  objPrio: {},
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
  score: ([page, , , , score]) => {
    const query = new URLSearchParams(location.search).get("q") ?? "";
    const words = splitQuery(query.toLowerCase()).filter((word) => !stopwords.includes(word));
    const stemmer = new Stemmer();
    const weight = words.reduce((sum, word) => sum + (Number(WORD_WEIGHTS[page][stemmer.stemWord(word)]) || 0), 0);
    // A page that explains a word comes before one that only declares or lists it.
    return score + (/-reference$|^CHANGELOG$|^docs\/index$/.test(page) ? 0.7 : 1) * weight;
  },
};
