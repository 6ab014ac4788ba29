// Cuts a matrix {rows, columns, cells} down to a readable size without changing its total.

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** The heaviest rows and columns, in order. The others fold into one of the kind "rest". */
export function condense(matrix, maxRows, maxColumns) {
  return transpose(foldRows(transpose(foldRows(matrix, maxRows)), maxColumns));
}

function foldRows({ rows, columns, cells }, limit) {
  const weights = cells.map((row) => sum(row.map(Math.abs)));
  const order = [...rows.keys()].sort((a, b) => weights[b] - weights[a]);
  const folded = order.length > limit ? order.splice(limit - 1) : [];
  const kept = { rows: order.map((row) => rows[row]), cells: order.map((row) => cells[row]) };
  if (folded.length) {
    kept.rows.push({ kind: "rest", count: folded.length });
    kept.cells.push(columns.map((_, column) => sum(folded.map((row) => cells[row][column]))));
  }
  return { ...kept, columns };
}

function transpose({ rows, columns, cells }) {
  const flipped = columns.map((_, column) => cells.map((row) => row[column]));
  return { rows: columns, columns: rows, cells: flipped };
}
