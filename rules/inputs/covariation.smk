PROGRAMME_SETTINGS = [
    *("anchors", "anti_anchors", "min_correlation", "max_size_correlation"),
    *("add_size_correlation", "n_modules", "keep_modules", "drop_modules"),
]


def select_covariation_settings(*names):
    """Return a params function: the lookup is lazy, since the section may be absent."""
    return lambda wildcards: project.select_settings(
        *(f"covariation.{name}" for name in names), "seed"
    )
