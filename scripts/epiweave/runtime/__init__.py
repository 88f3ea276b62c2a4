"""The project, its sample sheet and the job context. The Snakefile imports it, so it is light."""
