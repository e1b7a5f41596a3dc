"""Talks to Triton itself, through its own client library. It needs the extra warmline[triton]."""
