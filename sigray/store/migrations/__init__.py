"""Alembic migrations. Revision numbers are sequential, so a higher number is a newer schema."""
