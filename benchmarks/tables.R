# R's imputers for benchmarks/tables.py and inference.py: Rscript tables.R FOLDER METHOD COUNT.
# FOLDER holds kinds.txt, a line for each column, and tables.bin: doubles, first the numbers of
# tables and of rows, then each table by columns. It gets filled.bin: the CPU seconds, and then
# COUNT copies of each table. METHOD is missForest, or one of mice's.
suppressMessages({
  library(mice)
  library(missForest)
})
options(warn = -1, ranger.num.threads = 1)
set.seed(0)
args <- commandArgs(TRUE)
method <- args[2]
count <- as.integer(args[3])
kinds <- readLines(file.path(args[1], "kinds.txt"))
path <- file.path(args[1], "tables.bin")
numbers <- readBin(path, "double", file.size(path) / 8)
tables <- array(numbers[-(1:2)], c(numbers[2], length(kinds), numbers[1]))

impute <- function(table) {
  frame <- as.data.frame(replace(table, is.nan(table), NA))
  for (j in which(kinds != "numeric")) frame[[j]] <- factor(frame[[j]], ordered = kinds[j] == "ordinal")
  copies <- if (method == "missForest") {
    list(missForest(frame, num.threads = 1)$ximp)
  } else {
    # By default mice leaves a column unfilled if another is nearly collinear with it.
    complete(mice(frame, m = count, method = method, printFlag = FALSE, remove.collinear = FALSE), "all")
  }
  as_numbers <- function(x) if (is.factor(x)) as.numeric(levels(x))[x] else x
  unlist(lapply(copies, lapply, as_numbers), use.names = FALSE)
}

started <- sum(proc.time()[1:2])
filled <- apply(tables, 3, impute)
writeBin(c(sum(proc.time()[1:2]) - started, filled), file.path(args[1], "filled.bin"))
