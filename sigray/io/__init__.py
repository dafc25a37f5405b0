"""Input and output: local and S3 storage, ZIP archives, tables, and decoding of documents."""
