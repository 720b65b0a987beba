"""Model and state files. docs/file-formats.md describes them."""
