/* What a reader needs of a float tensor that is a table. */
#pragma once

typedef struct {
  int rows, columns;
  int row_step, column_step; /* In elements. */
  /* The rows in which one of so many columns from the first reaches a floor. */
  int first_score, n_scores;
  int n_whole; /* And this many leading columns of every row. */
} TdlTablePart;
