from warmline.cli.output import progress_bar, progress_line

__all__ = ["progress_bar", "progress_line"]
