"""Self-contained HTML reports, and CSV files. Never imports torch."""

DOCUMENT_FORMATS = ("documents", "label-studio", "doccano")
"""The output formats that have one record per document, which can be corrected and trained on."""
