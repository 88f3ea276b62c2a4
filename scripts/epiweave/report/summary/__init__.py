"""The findings and warnings at the top of the report."""
