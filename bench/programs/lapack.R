# Times R for `offramp bench`. Each line of input is: ROWS COLUMNS REPEATS CODE.
input <- file("stdin", "r")
cat("ready\n")
shape <- c(0, 0)
while (length(line <- readLines(input, 1)) == 1) {
  tokens <- strsplit(line, " ")[[1]]
  parameters <- as.integer(tokens[1:3])
  if (any(shape != parameters[1:2])) {
    set.seed(0)
    shape <- parameters[1:2]
    a <- matrix(runif(prod(shape), -1, 1), shape[1])
    noise <- matrix(runif(shape[2]^2, -1, 1), shape[2])
    s <- (noise + t(noise)) / sqrt(8 * shape[2]) + diag(shape[2])
    b <- matrix(runif(shape[1] * min(shape[2], 200), -1, 1), shape[1])
  }
  code <- parse(text = paste(tokens[-(1:3)], collapse = " "))
  start <- Sys.time()
  for (i in seq_len(parameters[3])) eval(code)
  cat(as.numeric(Sys.time() - start, units = "secs") / parameters[3], "\n")
}
