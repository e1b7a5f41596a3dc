from warmline.cli.output import check_outputs, files_of, write_output

__all__ = ["check_outputs", "files_of", "write_output"]
