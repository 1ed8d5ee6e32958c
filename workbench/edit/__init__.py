"""The writer that edits the user's source where an outline differs from the one read from it.

Each edit replaces a span of text, so all that it does not touch stays byte for byte. Its texts
end their lines in a line feed alone; `sources` restores a file's own bytes.
"""
