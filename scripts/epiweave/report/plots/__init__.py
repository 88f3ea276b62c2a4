"""Figure style and plot types."""
