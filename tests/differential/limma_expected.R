# Writes limma_expected.tsv, from this directory: seeded log values of 5 and 9 cells, with limma's t and p.
set.seed(1)
spread <- sqrt(0.5 * 8 / rchisq(60, 8))
values <- round(matrix(rnorm(60 * 14, 4, spread), 60), 2)
values[1:6, 1:5] <- values[1:6, 1:5] + 2
values[sample(length(values), 30)] <- 0
fit <- limma::eBayes(limma::lmFit(values, cbind(1, rep(1:0, c(5, 9)))))
table <- data.frame(values, t = signif(fit$t[, 2], 8), p = signif(fit$p.value[, 2], 8))
write.table(table, "limma_expected.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
