"""The settings' schema, validation and types."""
