# Writes tree_cut_expected.tsv, from this directory: seeded points, with dynamicTreeCut's labels.
set.seed(1)
centres <- matrix(rnorm(27, 0, 3), 9)[rep(1:9, c(45, 35, 30, 20, 15, 12, 7, 4, 2)), ]
points <- round(rbind(centres + rnorm(length(centres), 0, 0.8), matrix(rnorm(60, 0, 6), 20)), 4)
apart <- dist(points)
cut <- function(method, ...) dynamicTreeCut::cutreeDynamic(
  hclust(apart, method), distM = as.matrix(apart), minClusterSize = 10, verbose = 0, ...
)
table <- data.frame(
  points,
  ward = cut("ward.D2", deepSplit = 1),
  average = cut("average", deepSplit = 1),
  modules = cut("average", deepSplit = 2, cutHeight = 7, pamRespectsDendro = FALSE)
)
write.table(table, "tree_cut_expected.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
