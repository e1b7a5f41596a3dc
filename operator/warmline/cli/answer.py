from warmline.tools.report.text import as_text

__all__ = ["as_text"]
