"""The SQL database of reference signatures, their cached features and the audit log.

Import from the submodules. They load SQLAlchemy, which is slow to import.
"""
