# R's softImpute for benchmarks/convex.py: Rscript soft_impute.R FOLDER MODE [OPTIONS].
# FOLDER holds doubles: train.bin and test.bin as rows, columns and values, and shape.bin.
suppressMessages(library(softImpute))
options(warn = -1)
args <- commandArgs(TRUE)

doubles <- function(name) {
  path <- file.path(args[1], name)
  readBin(path, "double", file.size(path) / 8)
}
shape <- doubles("shape.bin")
train <- matrix(doubles("train.bin"), ncol = 3)
cpu <- function() sum(proc.time()[1:2])

as_input <- function(cells, sparse) {
  if (sparse) {
    return(new("Incomplete", Matrix::sparseMatrix(cells[, 1], cells[, 2], x = cells[, 3], dims = shape)))
  }
  x <- matrix(NA_real_, shape[1], shape[2])
  x[cells[, 1:2]] <- cells[, 3]
  x
}

solve_penalized <- function(mode, type, sparse, lambda, rank, value) {
  x <- as_input(train, sparse)
  run <- function(iterations, ...) {
    softImpute(x, rank, lambda, type, thresh = 0, maxit = iterations, ...)
  }
  objective <- function(fit) {
    sum((train[, 3] - impute(fit, train[, 1], train[, 2]))^2) / 2 + lambda * sum(fit$d)
  }
  set.seed(1)
  if (mode == "time") {
    started <- cpu()
    fit <- run(value)
    return(c(cpu() - started, objective(fit)))
  }
  # The fewest iterations that reach the objective `value`, to within a twentieth. Runs that carry
  # on from one another find a count cheaply; a restart gains a step, so cold runs confirm it.
  fit <- NULL
  done <- 0
  while (done < 1000) {
    more <- max(1, done %/% 20)
    fit <- run(more, warm.start = fit, final.svd = FALSE)
    done <- done + more
    if (objective(run(1, warm.start = fit)) <= value) {
      repeat {
        set.seed(1)
        if (objective(run(done)) <= value) return(done)
        done <- done + max(1, done %/% 20)
      }
    }
  }
  Inf
}

# A warm path down to the first rise in held-out error, then the same path on all cells.
tuned <- function(sparse) {
  walk <- function(cells, steps, held = NULL) {
    x <- as_input(cells, sparse)
    x <- if (sparse) {
      biScale(x, row.scale = FALSE, col.scale = FALSE, maxit = 10)
    } else {
      biScale(x, row.center = FALSE, row.scale = FALSE, col.scale = FALSE)
    }
    rank <- min(if (sparse) 60 else 100, min(shape) - 1)
    lambdas <- lambda0(x) * 0.7^(1:25)
    fit <- NULL
    errors <- c()
    for (lambda in lambdas[1:steps]) {
      fit <- softImpute(x, rank, lambda, if (sparse) "als" else "svd", warm.start = fit)
      if (is.null(held)) next
      errors <- c(errors, mean((held[, 3] - impute(fit, held[, 1], held[, 2]))^2))
      if (which.min(errors) < length(errors)) break
    }
    if (is.null(held)) fit else which.min(errors)
  }
  set.seed(1)
  # biScale fails on an empty row or column, so the first cell of each is never held out.
  hide <- runif(nrow(train)) < 0.1 & duplicated(train[, 1]) & duplicated(train[, 2])
  test <- matrix(doubles("test.bin"), ncol = 3)
  started <- cpu()
  fit <- walk(train, walk(train[!hide, ], 25, train[hide, ]))
  seconds <- cpu() - started
  known <- test[, 1] > 0 & test[, 2] > 0
  predicted <- rep(mean(train[, 3]), nrow(test))
  predicted[known] <- impute(fit, test[known, 1], test[known, 2])
  c(seconds, sqrt(mean((test[, 3] - predicted)^2)))
}

answer <- if (args[2] == "tune") {
  tuned(as.logical(args[3]))
} else {
  numbers <- as.numeric(args[5:7])
  solve_penalized(args[2], args[3], as.logical(args[4]), numbers[1], numbers[2], numbers[3])
}
cat(format(answer, digits = 15), "\n")
