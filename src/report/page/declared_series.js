// Splits the rows of a declared figure into its series, and gives each a name and a look.

/** The values of a column: numbers and truth values in order, and names as the table has them. */
function orderedLevels(rows, key) {
  const values = levels(rows, key);
  return values.some((value) => typeof value === "string") ? values : values.sort((a, b) => (a ?? -1) - (b ?? -1));
}

/** What to call a value of column `key`, such as "layer 2" or "low rank". */
function valueName(key, value) {
  if (typeof value === "number") return `${words(key)} ${Number(value.toPrecision(6))}`;
  if (typeof value === "string") return words(value);
  return value ? words(key) : `no ${words(key)}`;
}

/** The `rows` of each value of column `key` in `all`. Numbers and layers take colours in order, and "none" is black. */
function colouredParts(rows, all, key) {
  if (!key) return [{ name: "", rows }];
  const values = orderedLevels(all, key);
  const others = values.filter((value) => value !== "none" && value !== null);
  const isOrdered = key === "layer" || others.every((value) => typeof value === "number");
  return values.map((value) => {
    const index = others.indexOf(value);
    const line = index < 0 ? REFERENCE : isOrdered ? layerLine(index, others.length) : lineOf(index);
    return { name: valueName(key, value), rows: where(rows, { [key]: value }), line };
  });
}

/**
 * A `{name, rows, key, line}` for each value of `series`, each column of `y` and each value of `style`. Colours
 * tell the first apart, and dashes the rest where there are lines to dash. A series keeps its look in any part of `all`.
 */
function declaredSeries({ kind, y: keys, series: splitter, style }, rows, all = rows) {
  const styles = style ? orderedLevels(all, style) : [null];
  const variants = keys.flatMap((key) => styles.map((value) => ({ key, value })));
  const isDashed = kind === "lines" || variants.length === 1;
  return colouredParts(rows, all, splitter).flatMap((part, partIndex) =>
    variants.map(({ key, value }, index) => {
      const isPlain = !style || (value === false && splitter);
      const names = [part.name, keys.length > 1 && words(key), !isPlain && valueName(style, value)];
      const dash = variants.length > 1 && { dash: DASHES[index % DASHES.length] };
      return {
        name: names.filter(Boolean).join(", ") || words(key),
        rows: style ? where(part.rows, { [style]: value }) : part.rows,
        key,
        line: part.line && isDashed ? { ...part.line, ...dash } : lineOf(partIndex * variants.length + index),
      };
    }),
  );
}
