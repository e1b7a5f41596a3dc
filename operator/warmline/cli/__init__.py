"""The `warmline` command. Subcommands import their work late, so that `--help` stays quick."""
